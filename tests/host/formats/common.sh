# What 2/make.sh and 3/make.sh share. Each is run as
#
#     make.sh CHECKOUT TARBALL
#
# CHECKOUT is the release, with a .venv that has its dependencies, and TARBALL is Debian's source of
# 6.12. The work is done in a directory that bubblewrap mounts at /mnt. The tests unpack it
# elsewhere, and without the cache.
set -eu
old=$(realpath "$1") here=$(dirname "$(realpath "$0")")

if [ "${3:-}" != inside ]; then
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	python3 "$here/../skeleton.py" "$old" "$2" "$scratch/linux"
	bwrap --dev-bind / / --bind "$scratch" /mnt \
		env -i PATH="$old/.venv/bin:/usr/bin:/bin" PYTHONPATH="$old:$old/guest-tools" \
		PYTHONDONTWRITEBYTECODE=1 bash "$here/make.sh" "$old" "$2" inside
	tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner --exclude=./cache \
		--exclude=./.gitconfig --exclude='*.sample' -cJf "$here/workspace.tar.xz" .
	exit
fi

export HOME=/mnt XDG_CACHE_HOME=/mnt/cache INVOKE_BUILD_TARBALLS=/mnt
git config --global user.name "A Developer"
git config --global user.email dev@example.org
cd /mnt

patchbed() { python -m patchbed "$@"; }
commit() { git -C "$1" add -A && git -C "$1" commit -qm "$2" -m "Why."; }

# Give the workspace in the current directory its work, and write down what that builds.
store_work() {
	mkdir kernel-config
	echo CONFIG_PRINTK=y >kernel-config/common.config
	: >kernel-config/x86_64.config

	# A shipped series under `edit`, with a commit that is not exported and a change that is not
	# committed.
	patchbed edit --series output-sample
	echo '/* A remark. */' >>trees/output-sample/kernel/trace/bpf_trace.c
	commit trees/output-sample "Add a remark"
	echo '#define ANSWER 7' >trees/output-sample/kernel/answer.h

	# Two series with no tree. One changes every file that the shipped series below it change. The
	# other would apply to any version of those.
	git clone -q -b base trees/output-sample /mnt/scratch
	sed -n 's,^+++ b/,/mnt/scratch/,p' "$old"/patches/output-data/6.12/*.patch | sort -u |
		xargs sed -i 's,bpf_output_data\b,bpf_emit_data,'
	commit /mnt/scratch "Rename the helper"
	git -C /mnt/scratch format-patch -q -1 -o "$PWD/patches/renamed"
	git -C /mnt/scratch reset -q --hard HEAD^
	echo '/* The end. */' >>/mnt/scratch/kernel/trace/bpf_trace.c
	commit /mnt/scratch "Mark the end"
	git -C /mnt/scratch format-patch -q -1 -o "$PWD/patches/marked"
	echo 'stacks-on = ["output-data"]' | tee patches/{renamed,marked}/series.toml >/dev/null
	rm -rf /mnt/scratch

	for series in renamed marked output-sample; do
		patchbed build --series $series
		id=$(python -c 'import json, sys; print(json.load(sys.stdin)["inputs"]["tree"]["id"])' \
			<build/selection.json)
		echo "$series $id" >>/mnt/built.txt
	done
}
