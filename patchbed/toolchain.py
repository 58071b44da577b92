"""The compiler and binutils: their names for kbuild, and their versions for cache keys."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.arch import Arch

UBUNTU_TOOLS = Path("/usr/lib/linux-tools")  # a folder for each kernel release


def llvm_suffix() -> str:
    """What to append to "clang" to get the newest one: "-19", say, or nothing."""
    found = (path.name for folder in os.get_exec_path() for path in Path(folder).glob("clang-*"))
    versions = [int(name[6:]) for name in found if re.fullmatch(r"clang-\d+", name)]
    return f"-{max(versions)}" if versions else ""


def version(program: str) -> str:
    return process.run([program, "--version"]).partition("\n")[0]


def bpftool() -> str | None:
    """The path of one that runs.

    On Ubuntu, PATH has a script that insists on the running kernel's. Any kernel's reads BTF.
    """
    packaged = sorted(UBUNTU_TOOLS.glob("*/bpftool"), key=os.path.getmtime, reverse=True)
    for program in filter(None, [process.which("bpftool"), *map(str, packaged)]):
        with contextlib.suppress(process.CommandFailed):
            version(program)
            return program
    return None


@dataclass(frozen=True)
class Toolchain:
    arch: Arch
    llvm: bool = False

    @property
    def name(self) -> str:
        return "llvm" if self.llvm else "gcc"

    @property
    def cross(self) -> str:
        return "" if self.arch.native or self.llvm else f"{self.arch.triple}-"

    @property
    def cc(self) -> str:
        return f"clang{llvm_suffix()}" if self.llvm else f"{self.cross}gcc"

    @property
    def ld(self) -> str:
        return f"ld.lld{llvm_suffix()}" if self.llvm else f"{self.cross}ld"

    def binutil(self, name: str) -> str:
        return f"llvm-{name}{llvm_suffix()}" if self.llvm else f"{self.cross}{name}"

    def make_variables(self) -> list[str]:
        choice = f"LLVM={llvm_suffix() or 1}" if self.llvm else f"CROSS_COMPILE={self.cross}"
        return [f"ARCH={self.arch.srcarch}", choice, f"CC=patchbed-cc {self.cc}"]

    def versions(self) -> dict[str, str]:
        """The versions of the compiler and the linker."""
        return {program: version(program) for program in (self.cc, self.ld)}
