"""The guest's root: Debian packages, unpacked but never run, so any architecture will do."""

import shutil
from pathlib import Path

from patchbed import cache, doctor, process
from patchbed.arch import Arch
from patchbed.build.sysroot import LIBRARIES
from patchbed.debian.archive import GUEST_SUITE, Archive
from patchbed.guest import bytecode
from patchbed.progress import Progress

RECIPE = 3  # Raise it when the same packages should give a different image.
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
    *LIBRARIES.values(),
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
        root, archive = entry / "root", Archive(mirror)
        with progress.step(f"making the {arch.name} guest image"):
            archive.unpack(GUEST_SUITE, PACKAGES, root, arch=arch)
            _finish(root)
            library = f"usr/lib/{bytecode.PYTHON.name}"
            bytecode.precompile(root / library, f"/{library}", archive, progress)
            squash(root, entry / "root.squashfs")
        shutil.rmtree(root)

    key = cache.digest(RECIPE, GUEST_SUITE, arch.name, PACKAGES, APPLETS, FILES)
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
        if not (root / "bin" / applet).exists():
            (root / "bin" / applet).symlink_to("busybox")


def squash(folder: Path, disk: Path) -> None:
    process.run(
        ["mksquashfs", folder, disk, "-noappend", "-all-root", "-no-xattrs", "-comp", "lz4"]
    )
