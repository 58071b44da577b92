#!/bin/bash
# Makes workspace.tar.xz: a workspace and its cache, as commit f1f090f left them.
#
#     make.sh CHECKOUT
#
# CHECKOUT is that commit, with its .venv. The work is done in a folder that bubblewrap mounts at
# /mnt, so that is the only path in the result. test_formats.py replaces it.
set -eu
old=$(realpath "$1")

if [ "${2:-}" != inside ]; then
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	bwrap --dev-bind / / --bind "$scratch" /mnt \
		env -i PATH="$old/.venv/bin:/usr/bin:/bin" PYTHONDONTWRITEBYTECODE=1 \
		bash "$(realpath "$0")" "$old" inside
	tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner \
		--exclude=ccache --exclude='*.sample' -cJf "$(dirname "$0")/workspace.tar.xz" \
		work cache linux-source-6.12.tar.xz
	exit
fi

export HOME=/mnt XDG_CACHE_HOME=/mnt/cache INVOKE_BUILD_TARBALLS=/mnt
git config --global user.name "A Developer"
git config --global user.email dev@example.org

commit() { git -C "$1" add -A && git -C "$1" commit -qm "$2" -m "Why."; }
format_to() { git -C /mnt/linux format-patch -q -o "$@" base && git -C /mnt/linux reset -q --hard base; }

# The kernel answers 5, or more if git has expanded the $Id$.
cd /mnt
cp -r "$old/tests/host/fake-linux" linux
echo '#define ANSWER sizeof("$Id$")' >linux/kernel/answer.h
tar --owner=0 --group=0 --numeric-owner -cJf linux-source-6.12.tar.xz linux
git -C linux init -q -b main && commit linux base && git -C linux tag base

mkdir -p work/kernel-config/profiles work/patches
cd work
printf 'build:\n  jobs: 1\n  profile: mine\nvm:\n  memory: 512\n' >invoke.yaml
echo CONFIG_PRINTK=y >kernel-config/common.config
: >kernel-config/x86_64.config
echo CONFIG_MODULES=y >kernel-config/profiles/mine.config

# An imported series in two versions. The second adds 2, and has attributes.
for version in 1 2; do
	sed -i "0,/return 0;/s//return $version;/" ../linux/kernel/main.c
	[ $version = 1 ] || echo '*.h ident' >../linux/.gitattributes
	commit ../linux "Count the first"
	format_to "/mnt/mail-$version" -v$version
	patchbed import --mail "/mnt/mail-$version" --name theirs --force
done

# The user's own series, with a note.
echo '#define ANSWER 10' >../linux/kernel/answer.h
commit ../linux "Raise the answer"
format_to /mnt/work/patches/mine
sed -i '0,/^---$/s//---\nv2: a rounder number\n/' patches/mine/0001-*

# In this order, the attributes got into the checkout, and into the kernel without a series.
patchbed build --series mine
patchbed build --series theirs
patchbed build --series none

patchbed edit --series mine
echo '#define EXTRA 20' >trees/mine/kernel/extra.h
commit trees/mine "Add an extra"
printf '#include "extra.h"\n#include "new.h"\n#define ANSWER (10 + EXTRA + NEW)\n' >trees/mine/kernel/answer.h
echo '#define NEW 3' >trees/mine/kernel/new.h
patchbed build
