"""The guest's root: Debian packages, unpacked but never run, so any architecture will do."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from patchbed import doctor, process, steps
from patchbed.arch import Arch
from patchbed.debian.archive import GUEST_SUITE, Archive
from patchbed.errors import BadInput
from patchbed.guest import bytecode
from patchbed.kbuild.sysroot import LIBRARIES
from patchbed.progress import Progress
from patchbed.settings import VmSettings

PACKAGES = (
    "bash",
    "busybox-static",
    "coreutils",
    "dash",
    "dropbear-bin",
    "kmod",
    "libbpf1",
    "linux-perf",
    "mount",
    "perl-base",
    "python3",
    # The BPF selftests set up their networks with these.
    *("ethtool", "iproute2", "iptables", "iputils-ping", "nftables"),
    # And their file systems and keys with these.
    *("e2fsprogs", "keyutils", "openssl", "util-linux"),
    *LIBRARIES.values(),
)
UNWANTED = ("doc", "info", "locale", "man", "perl")  # under /usr/share
NO_SUCH_PACKAGE = re.compile(r"(?:Unable to locate package |E: Package ')([\w+.-]+)")

# What busybox stands in for. The rest of it is there as `busybox APPLET`.
APPLETS = (
    "awk cmp diff dmesg find free grep gzip hexdump hostname kill killall less nc pidof pivot_root "
    "ps reboot sed strings sysctl tar taskset top vi which xargs xxd"
)

# The names that update-alternatives would give to a program, if the root has it.
ALTERNATIVES = {
    "awk": "gawk",
    "nc": "nc.openbsd",
    "traceroute": "traceroute.db",
    "traceroute6": "traceroute6.db",
    **{
        f"{tables}{action}": f"{tables}-nft{action}"
        for tables in ("iptables", "ip6tables", "arptables", "ebtables")
        for action in ("", "-save", "-restore")
    },
}

# What the packages' install scripts would have made, and the step from this disk to the next.
FILES = {
    "etc/passwd": (
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"
        "tcpdump:x:100:100::/:/bin/false\n"
    ),
    "etc/group": "root:x:0:\nnogroup:x:65534:\ntcpdump:x:100:\n",
    "etc/hostname": "patchbed\n",  # mmdebstrap leaves the host's, and its resolv.conf.
    "etc/resolv.conf": "",
    "etc/hosts": "127.0.0.1 localhost patchbed\n",
    "sbin/patchbed-init": (
        "#!/bin/busybox sh\nbusybox mount -t devtmpfs dev /dev\n"
        'busybox mount -rt squashfs "$patchbed_disk" /mnt\nexec /mnt/init\n'
    ),
}


def image(arch: Arch, settings: VmSettings, progress: Progress) -> Path:
    packages = *PACKAGES, *(name for name in settings.packages if name not in PACKAGES)
    recipe = GUEST_SUITE, APPLETS, ALTERNATIVES, FILES
    archive = Archive(settings.debian_mirror)
    return _image(arch, packages, recipe, archive, progress) / "root.squashfs"


@steps.cached("images", version=4)
def _image(
    entry: Path,
    arch: Arch,
    packages: Sequence[str],
    recipe: object,
    archive: Archive,
    progress: Progress,
) -> None:
    """`recipe` has this module's tables, so that an edit to one gives a new image."""
    doctor.require(doctor.to_boot(arch))
    root = entry / "root"
    with progress.step(f"making the {arch.name} guest image"):
        try:
            archive.unpack(GUEST_SUITE, packages, root, arch=arch)
        except process.CommandFailed as failure:
            if absent := {*NO_SUCH_PACKAGE.findall(failure.stderr)} & {*packages} - {*PACKAGES}:
                raise BadInput(f"Debian 13 has no package {min(absent)}") from None
            raise
        _finish(root)
        library = f"usr/lib/{bytecode.PYTHON.name}"
        bytecode.precompile(root / library, f"/{library}", archive, progress)
        squash(root, entry / "root.squashfs")
    shutil.rmtree(root)


def _finish(root: Path) -> None:
    for name in UNWANTED:
        shutil.rmtree(root / "usr/share" / name, ignore_errors=True)
    # It only looks for Ubuntu's crash reporter, and each start of Python would pay for that.
    (root / f"usr/lib/{bytecode.PYTHON.name}/sitecustomize.py").unlink(missing_ok=True)
    for name in ("dev", "mnt", "proc", "root", "run", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    shutil.rmtree(root / "var/run", ignore_errors=True)
    (root / "var/run").symlink_to("../run")  # Tests open there what `ip netns` makes in /run.
    for name, text in FILES.items():
        (root / name).write_text(text)
    (root / "sbin/patchbed-init").chmod(0o755)
    for name, program in ALTERNATIVES.items():
        for path in root.glob(f"usr/*bin/{program}"):
            path.with_name(name).symlink_to(program)
    for applet in APPLETS.split():
        if not any((root / folder / applet).exists() for folder in ("bin", "sbin")):
            (root / "bin" / applet).symlink_to("busybox")


def squash(folder: Path, disk: Path) -> None:
    process.run(
        ["mksquashfs", folder, disk, "-noappend", "-all-root", "-no-xattrs", "-comp", "lz4"]
    )
