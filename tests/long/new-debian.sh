# What debian-13 and debian-sid share: a new system in $root, and a user whose sudo runs only apt-get.

project=$(realpath "$(dirname "$0")/../..")
root=$(realpath "$1")

# Make that system with mmdebstrap, unless it is there already.
make_system() {
	[ ! -e "$root/etc/sudoers.d/user" ] || return 0
	# mmdebstrap ignores the host's apt.conf, which may name a proxy, or allow a snapshot.
	settings=$(apt-config dump Acquire | grep -Ei '^Acquire::(Check-Valid-Until|https?::Proxy)' || true)
	mmdebstrap --variant=apt --aptopt="$settings" \
		--include=ca-certificates,git,mount,passwd,python3,sudo,util-linux "$1" "$root"
	# A network may be reached only through a proxy with a certificate of its own.
	cp -r /usr/local/share/ca-certificates "$root/usr/local/share/" 2>/dev/null || true
	chroot "$root" update-ca-certificates
	chroot "$root" useradd --create-home user
	echo 'user ALL=(root) NOPASSWD: /usr/bin/apt-get' >"$root/etc/sudoers.d/user"
}

# Run the script on standard input as that user, with the commit that is checked out in ~/patchbed.
as_user() {
	git -C "$project" bundle create --quiet "$root/tmp/patchbed.bundle" HEAD
	cat - /dev/fd/3 3<&0 >"$root/tmp/test" <<-'END'
		set -eux
		export PIP_CERT=/etc/ssl/certs/ca-certificates.crt
		git init --quiet patchbed
		git -C patchbed fetch --quiet /tmp/patchbed.bundle HEAD
		git -C patchbed checkout --quiet --force FETCH_HEAD
	END
	# Not chroot, in which bubblewrap cannot run. All its processes and mounts end with it.
	unshare --mount --pid --kill-child sh -euc '
		mount --bind "$1" "$1"
		cd "$1"
		mount -t proc proc proc
		mount --rbind /dev dev
		mount --rbind /sys sys
		pivot_root . mnt
		umount --lazy /mnt
		su --login user --command "sh /tmp/test"
	' sh "$root"
}
