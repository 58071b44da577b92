"""The architectures that code is compiled for, whether or not patchbed can boot them."""

import platform
from collections.abc import Iterable
from dataclasses import dataclass

from patchbed.arch import ARCHES, Arch


@dataclass(frozen=True)
class Port:
    name: str
    srcarch: str  # the folder under arch/
    options: tuple[str, ...] = ()  # They choose it among the kernels of that folder.
    gcc: str = ""  # The triple of Debian's cross compiler. Without one, clang compiles for it.

    @property
    def arch(self) -> Arch:
        usual = (arch for arch in ARCHES.values() if arch.srcarch == self.srcarch)
        machine = platform.machine() if self is UML else self.name
        return next(usual, Arch(self.name, machine, self.srcarch))


UML = Port("um", "um", ("64BIT=y",))  # It takes the host's compiler.

# Where several could compile a file, the first is taken.
PORTS = {
    port.name: port
    for port in (
        Port("x86_64", "x86", ("64BIT=y",)),
        Port("i386", "x86", ("64BIT=n",)),
        Port("arm64", "arm64"),
        Port("arm", "arm", ("MMU=y", "ARCH_MULTIPLATFORM=y", "ARCH_MULTI_V7=y")),
        Port("riscv64", "riscv", ("MMU=y",)),
        Port("riscv32", "riscv", ("MMU=y", "NONPORTABLE=y", "ARCH_RV32I=y")),
        Port("powerpc64", "powerpc", ("PPC64=y", "CPU_LITTLE_ENDIAN=y")),
        Port("powerpc", "powerpc", ("PPC64=n",)),
        Port("s390", "s390"),
        Port("mips", "mips"),
        Port("loongarch", "loongarch", ("64BIT=y",)),
        Port("hexagon", "hexagon"),
        UML,
        Port("m68k", "m68k", ("MMU=y",), "m68k-linux-gnu"),
        Port("sparc64", "sparc", ("64BIT=y",), "sparc64-linux-gnu"),
        Port("parisc", "parisc", ("64BIT=n",), "hppa-linux-gnu"),
        Port("sh", "sh", ("CPU_SUBTYPE_SH7751R=y",), "sh4-linux-gnu"),
        Port("alpha", "alpha", (), "alpha-linux-gnu"),
        Port("arc", "arc", (), "arc-linux-gnu"),
    )
}

# Shared code is compiled for these too. s390 is big-endian and has no I/O ports. arm has 32 bits,
# no 64-bit division, and headers that include little.
MOST_DIFFERENT = PORTS["s390"], PORTS["arm"]
WITH_32_BITS = {"x86_64": PORTS["i386"], "riscv64": PORTS["riscv32"], "arm64": PORTS["arm"]}


def srcarch_of(file: str) -> str:
    """Return the folder under arch/ that a file is in, or nothing for shared code."""
    top, *rest = file.split("/")
    return rest[0] if top == "arch" and rest[1:] else ""


def of_files(files: Iterable[str]) -> list[Port]:
    """Return the ports whose own code some of the files are."""
    folders = {*map(srcarch_of, files)}
    return [port for port in PORTS.values() if port.srcarch in folders]
