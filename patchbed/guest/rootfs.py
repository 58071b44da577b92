"""The guest's root: Debian packages, unpacked but never run, so any architecture will do."""

import compileall
import py_compile
import shutil
import sys
from pathlib import Path

from patchbed import cache, doctor, process
from patchbed.arch import Arch
from patchbed.progress import Progress

RECIPE = 2  # Raise it when the same packages should give a different image.
SUITE = "bookworm"
PYTHON = (3, 11)
PACKAGES = (
    "bash",
    "busybox-static",
    "coreutils",
    "dash",
    "dropbear-bin",
    "libbpf1",
    "linux-perf",
    "perl-base",
    "python3",
    # The BPF selftests set up their networks with these.
    *("ethtool", "iproute2", "iptables", "iputils-ping", "nftables"),
    # And their file systems and keys with these.
    *("e2fsprogs", "keyutils", "openssl", "util-linux"),
)
UNWANTED = ("doc", "info", "locale", "man", "perl")  # under /usr/share

# What busybox stands in for. The rest of it is there as `busybox APPLET`.
APPLETS = (
    "awk cmp diff dmesg find free grep gzip hexdump hostname insmod kill killall less losetup "
    "lsmod modprobe mount nc pidof pivot_root ps reboot rmmod sed strings sysctl tar taskset top "
    "umount vi which xargs xxd"
)

# What the packages' install scripts would have made, and the step from this disk to the next.
FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/hostname": "patchbed\n",  # mmdebstrap leaves the host's, and its resolv.conf.
    "etc/resolv.conf": "",
    "etc/hosts": "127.0.0.1 localhost patchbed\n",
    "sbin/patchbed-init": (
        '#!/bin/busybox sh\nmount -t devtmpfs dev /dev\nmount -rt squashfs "$patchbed_disk" /mnt\n'
        "exec /mnt/init\n"
    ),
}


def image(arch: Arch, *, mirror: str, progress: Progress) -> Path:
    def fill(entry: Path) -> None:
        doctor.require(doctor.to_boot(arch))
        root = entry / "root"
        options = ["--variant=extract", "--mode=chrootless", "--skip=check/chrootless"]
        wanted = [f"--architectures={arch.debian}", f"--include={','.join(PACKAGES)}"]
        with progress.step(f"making the {arch.name} guest image"):
            process.run(["mmdebstrap", *options, *wanted, SUITE, root, *filter(None, [mirror])])
            _finish(root)
            squash(root, entry / "root.squashfs")
        shutil.rmtree(root)

    key = cache.digest(RECIPE, SUITE, arch.name, PACKAGES, APPLETS, FILES)
    return cache.entry("images", key, fill, progress) / "root.squashfs"


def _finish(root: Path) -> None:
    for name in UNWANTED:
        shutil.rmtree(root / "usr/share" / name, ignore_errors=True)
    for name in ("dev", "mnt", "proc", "root", "run", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    shutil.rmtree(root / "var/run", ignore_errors=True)
    (root / "var/run").symlink_to("../run")  # Tests open there what `ip netns` makes in /run.
    for name, text in FILES.items():
        (root / name).write_text(text)
    (root / "sbin/patchbed-init").chmod(0o755)
    for applet in APPLETS.split():
        if not any((root / folder / applet).exists() for folder in ("bin", "usr/bin")):
            (root / "bin" / applet).symlink_to("busybox")
    precompile(root, "usr/lib/python{}.{}".format(*PYTHON))


def precompile(root: Path, folder: str) -> None:
    """Spare an emulated CPU the compiling, where our Python writes what the guest's reads."""
    if sys.version_info[:2] == PYTHON:
        compileall.compile_dir(
            root / folder,
            ddir=f"/{folder}",
            quiet=2,
            invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH,
        )


def squash(folder: Path, disk: Path) -> None:
    process.run(
        ["mksquashfs", folder, disk, "-noappend", "-all-root", "-no-xattrs", "-comp", "lz4"]
    )
