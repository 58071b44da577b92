"""What patchbed needs on the host, and the packages that have it."""

import itertools
import os
import platform
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.arch import ARCHES, Arch
from patchbed.errors import HostError
from patchbed.toolchain import Toolchain, bpftool, llvm_suffix, version

INSTALLERS = {
    "debian": ["apt-get", "install", "--yes", "--no-remove", "--no-install-recommends"],
    "fedora": ["dnf", "install"],
    "arch": ["pacman", "-S", "--needed"],
}
# Later releases have a package of its own for QEMU's RISC-V machines.
WITH_QEMU_MISC = "bookworm", "jammy", "noble"

# Each may fetch a missing tool for require(). See debian/on_demand.py.
suppliers: list[Callable[["Need"], None]] = []


@dataclass(frozen=True)
class Need:
    """A tool or file that the host must have, and its package on each family of distributions."""

    name: str  # a program, or the path of a file
    debian: str
    fedora: str = ""  # Empty: as on Debian.
    arch: str = ""
    minimum: tuple[int, ...] = ()
    find: Callable[[], str | None] | None = None  # for a program that PATH alone does not find

    def problem(self) -> str | None:
        if not self.exists():
            return "missing"
        if self.minimum and self.version() < self.minimum:
            return f"older than {'.'.join(map(str, self.minimum))}"
        return None

    def exists(self) -> bool:
        if self.find:
            return bool(self.find())
        return Path(self.name).exists() if "/" in self.name else bool(process.which(self.name))

    def version(self) -> tuple[int, ...]:
        number = re.search(r"\d+(\.\d+)+", version(self.name))
        return tuple(map(int, number[0].split("."))) if number else ()


def to_build(toolchain: Toolchain) -> list[Need]:
    triple = toolchain.arch.triple
    if toolchain.llvm:
        compiler = [
            clang(),
            Need(toolchain.ld, f"lld{_debian_llvm()}", "lld", "lld"),
            Need(toolchain.binutil("objcopy"), f"llvm{_debian_llvm()}", "llvm", "llvm"),
        ]
    elif toolchain.cross:
        debian = f"gcc-{triple.replace('_', '-')}"
        compiler = [Need(toolchain.cc, debian, f"gcc-{triple}", f"{triple}-gcc")]
    else:
        compiler = []
    return [
        *(Need(name, name) for name in ("make", "gcc", "ccache", "flex", "bison", "bc", "perl")),
        *compiler,
        Need("git", "git", minimum=(2, 32)),
        Need("xz", "xz-utils", "xz", "xz"),
        Need("lz4", "lz4"),
        DEPMOD,
        Need("pkg-config", "pkgconf", "pkgconf-pkg-config"),
        Need("/usr/include/gelf.h", "libelf-dev", "elfutils-libelf-devel", "libelf"),
        Need("/usr/include/stdio.h", "libc6-dev", "glibc-devel", "glibc"),
        Need("/usr/include/openssl/bio.h", "libssl-dev", "openssl-devel", "openssl"),
    ]


def qemu(arch: Arch) -> Need:
    name = f"qemu-system-{arch.machine}"
    others = f"qemu-system-{'aarch64' if arch.name == 'arm64' else arch.srcarch}"
    is_split = (
        arch.name == "riscv64" and _os_release().get("VERSION_CODENAME") not in WITH_QEMU_MISC
    )
    package = "qemu-system-riscv" if is_split else arch.qemu_package
    return Need(name, package, others, others, minimum=(7, 0))


def to_boot(arch: Arch) -> list[Need]:
    return [
        qemu(arch),
        *TO_UNPACK,
        Need("mksquashfs", "squashfs-tools"),
        DEBIAN_KEYRING,
        Need("file", "file"),  # virtme-ng reads the kernel's version with it.
        _bpftool(),
        clang(),
    ]


def gdb(arch: Arch) -> Need:
    """Only on Debian does a foreign architecture need a gdb other than the usual one."""
    name = "gdb-multiarch" if family() == "debian" and not arch.native else "gdb"
    return Need(name, name)


def to_build_selftests() -> list[Need]:
    """In addition to to_build(). The tree's Makefile links some helper programs with lld."""
    return [
        clang(),
        Need(f"ld.lld{llvm_suffix()}", f"lld{_debian_llvm()}", "lld", "lld"),
        Need("/usr/include/zlib.h", "zlib1g-dev", "zlib-devel", "zlib"),
        Need("rsync", "rsync"),
        Need("openssl", "openssl"),
    ]


DEPMOD = Need("depmod", "kmod")
DPKG = Need("dpkg-deb", "dpkg")
BUBBLEWRAP = Need("bwrap", "bubblewrap")
# Where these two will not do for a tree, Debian's are fetched, with the two below them.
PAHOLE = Need("pahole", "dwarves", arch="pahole", minimum=(1, 22))
SPARSE = Need("sparse", "sparse")
MMDEBSTRAP = Need("mmdebstrap", "mmdebstrap")
TO_UNPACK = MMDEBSTRAP, Need("apt-get", "apt"), DPKG
DEBIAN_KEYRING = Need(
    "/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring", "debian-keyring"
)
SHELLCHECK = Need("shellcheck", "shellcheck", "ShellCheck")
DISTCC = Need("distcc", "distcc")
SEND_EMAIL = Need(
    "git-send-email", "git-email", arch="git", find=lambda: _git_command("send-email")
)
MAIL_ADDRESS = Need("/usr/share/perl5/Mail/Address.pm", "libmailtools-perl")  # Debian's needs it.
BROWSER = Need("chromium", "chromium")  # For patchbed's own test of the review page.


def for_every_day(base: str) -> list[Need]:
    """What reviews and selftests need, beside a build and a boot. On Debian 12, also the source."""
    needs = [*to_build(Toolchain(ARCHES["x86_64"], llvm=True)), BUBBLEWRAP, PAHOLE, SPARSE]
    return [*needs, *to_build_selftests(), SHELLCHECK, *_sources([base])]


def for_everything(bases: Iterable[str]) -> list[Need]:
    """What all architectures, compilers and tasks need."""
    needs = [need for arch in ARCHES.values() for need in to_build(Toolchain(arch)) + to_boot(arch)]
    needs += [*for_every_day(""), *map(gdb, ARCHES.values()), *_sources(bases)]
    return list(dict.fromkeys(needs))


def _sources(bases: Iterable[str]) -> list[Need]:
    packaged = (f"linux-source-{b}" for b in bases if b in ("6.1", "6.12") and _is_debian_12())
    return [Need(f"/usr/src/{package}.tar.xz", package) for package in packaged]


def require(needs: Iterable[Need]) -> None:
    """Fail, with the command that installs them, if any of these are missing or too old."""
    needs = list(needs)
    for supply, need in itertools.product(suppliers, needs):
        if not need.exists():
            supply(need)
    if problems := {need: problem for need in needs if (problem := need.problem())}:
        lines = [f"{need.name} is {problem}" for need, problem in problems.items()]
        raise HostError("\n".join([*lines, advice(problems)]))


def advice(needs: Collection[Need]) -> str:
    if family() is None:
        return f"Install what Debian calls: {' '.join(sorted({need.debian for need in needs}))}"
    # pacman installs nothing if it lacks one of the names.
    from_aur = [need for need in needs if need == MMDEBSTRAP and family() == "arch"]
    packaged = [need for need in needs if need not in from_aur]
    lines = [f"To install: {shlex.join(install_command(packaged))}"] if packaged else []
    return "\n".join([*lines, *(f"From the AUR: {need.name}" for need in from_aur)])


def install_command(needs: Iterable[Need]) -> list[str]:
    name = family() or "debian"
    packages = sorted({getattr(need, name) or need.debian for need in needs})
    return as_root([*INSTALLERS[name], *packages])


def as_root(command: list[str]) -> list[str]:
    return ["sudo", *command] if os.geteuid() else command


def family() -> str | None:
    """This host's family of distributions, as a key of INSTALLERS."""
    release = _os_release()
    names = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    return next((name for name in names if name in INSTALLERS), None)


def _git_command(name: str) -> str | None:
    folders = "/usr/lib/git-core", "/usr/libexec/git-core"
    return shutil.which(f"git-{name}", path=os.pathsep.join([*folders, *os.get_exec_path()]))


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _is_debian_12() -> bool:
    return _os_release().get("VERSION_CODENAME") == "bookworm"


def _bpftool() -> Need:
    """Before Ubuntu 25.04, it came with the tools of a kernel."""
    with_kernel = _os_release().get("UBUNTU_CODENAME") in ("jammy", "noble", "oracular")
    package = "linux-tools-generic" if with_kernel else "bpftool"
    return Need("bpftool", package, "bpftool", "bpf", find=bpftool)


def clang() -> Need:
    return Need(f"clang{llvm_suffix()}", f"clang{_debian_llvm()}", "clang", "clang", minimum=(14,))


def _debian_llvm() -> str:
    """The version suffix of Debian's LLVM packages: that of the installed LLVM, if there is one.

    Debian 12's default, 14, is too old for newer trees.
    """
    return llvm_suffix() or ("-19" if _is_debian_12() else "")
