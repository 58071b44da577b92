#!/bin/busybox sh
# Write all that the kernel has cached to the disks and the shares. With --last, also leave their
# file systems clean, so that the host can read them without replaying a journal.

# Twice, since the first may end in the page cache of a loop device's file.
sync
sync

if [ "${1-}" = --last ]; then
	tac /proc/mounts | while read -r source escaped _ options _; do
		case $source,$options in /dev/*,rw*) ;; *) continue ;; esac
		directory=$(printf %b "${escaped//\\/\\0}")
		# The remount fails if a file is open for writing.
		mount -o remount,ro "$directory" || fsfreeze --freeze "$directory"
	done
	sync
fi

# sync(2) does not flush a device that has no file system, and QEMU caches qcow2's tables.
for disk in /dev/disk[0-9]*; do
	[ ! -b "$disk" ] || sync "$disk"
done
