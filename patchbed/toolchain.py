"""The compiler and binutils: their names for kbuild, and their identity for cache keys."""

import contextlib
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, fingerprints, process, state
from patchbed.arch import Arch
from patchbed.errors import BadInput, HostError

UBUNTU_TOOLS = Path("/usr/lib/linux-tools")  # a folder for each kernel release
VARIABLE = re.compile(r"([A-Za-z_][\w.-]*)=(.*)")
C17 = 201710
BINUTILS = "ar", "nm", "objcopy", "objdump", "readelf", "strip"
# The host's other programs whose output is in a kernel, or in the programs that make one.
HOST_TOOLS = "gcc", "make", "flex", "bison", "bc", "perl", "awk", "gzip", "lz4", "xz", "zstd"
# The make variables that patchbed must set itself, and what to do instead.
RESERVED = {
    r"ARCH|SRCARCH": "use --arch",
    r"LLVM": "use --llvm",
    r"K?CONFIG_\w+": "use --config",
    r"M|KBUILD_EXTMOD": "use run --module",
    r"PAHOLE": "put yours first on PATH",
    r"O|KBUILD_OUTPUT|INSTALL_MOD_PATH": "patchbed builds in its cache",
}


def llvm_suffix() -> str:
    """What to append to "clang" to get the newest one: "-19", say, or nothing."""
    found = (path.name for folder in os.get_exec_path() for path in Path(folder).glob("clang-*"))
    versions = [int(name[6:]) for name in found if re.fullmatch(r"clang-\d+", name)]
    if not versions:
        return ""
    # Upstream and Arch give only clang a name with its version.
    clang, plain = (process.which(name) for name in (f"clang-{max(versions)}", "clang"))
    is_plain = clang and plain and Path(clang).samefile(plain)
    is_plain = is_plain and process.which("ld.lld") and not process.which(f"ld.lld-{max(versions)}")
    return "" if is_plain else f"-{max(versions)}"


def host_flags() -> list[str]:
    """Return what the host's gcc needs for the programs of trees that are older than its libc."""
    library, _, release = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")
    is_new = library == "glibc" and tuple(map(int, release.split(".")[:2])) >= (2, 43)
    # Since then, strchr() and the like keep their argument's const, and libbpf has -Werror.
    return ["-Wno-error=discarded-qualifiers"] if is_new else []


@functools.cache
def _dialect(compiler: str, identity: object) -> list[str]:
    """gcc 15 takes C23 by default, and some Makefiles of older trees drop kbuild's own -std."""
    with contextlib.suppress(HostError, OSError):
        macros = process.run([compiler, "-dM", "-E", "-x", "c", os.devnull])
        if (found := re.search(r"__STDC_VERSION__ (\d+)", macros)) and int(found[1]) > C17:
            return ["-std=gnu11"]
    return []


def version(program: str) -> str:
    """The first line of its --version. That is kept for as long as its files are the same."""
    key = cache.digest("version", program, fingerprints.of_tool(program))
    if (known := state.load(note := cache.root() / fingerprints.NOTES / key, str)) is None:
        known = process.run([program, "--version"]).partition("\n")[0]
        with contextlib.suppress(OSError):
            state.save(note, known)
    return known


def bpftool() -> str | None:
    """The path of one that runs.

    On Ubuntu, PATH has a script that insists on the running kernel's. Any kernel's reads BTF.
    """
    packaged = sorted(UBUNTU_TOOLS.glob("*/bpftool"), key=os.path.getmtime, reverse=True)
    for program in filter(None, [process.which("bpftool"), *map(str, packaged)]):
        with contextlib.suppress(process.CommandFailed):
            process.run([program, "--version"])
            return program
    return None


@dataclass(frozen=True)
class Toolchain:
    arch: Arch
    llvm: bool = False
    variables: tuple[str, ...] = ()  # the user's own for make, each as NAME=value
    folder: Path | None = None  # the cache entry of a cross compiler from Debian

    def __post_init__(self) -> None:
        for text in self.variables:
            if not (variable := VARIABLE.fullmatch(text)):
                raise BadInput(f"--make takes NAME=value, not {text!r}")
            name, value = variable.groups()
            for names, advice in RESERVED.items():
                if re.fullmatch(names, name):
                    raise BadInput(f"--make cannot set {name}: {advice}")
            if name in ("CC", "LD") and not (process.which(value) and value.find("/") <= 0):
                raise BadInput(f"{text}: name one program, on PATH or by its full path")

    @property
    def given(self) -> dict[str, str]:
        return dict(text.split("=", 1) for text in self.variables)

    @property
    def name(self) -> str:
        return "llvm" if self.llvm else "gcc"

    @property
    def cross(self) -> str:
        usual = "" if self.arch.native or self.llvm else f"{self.arch.triple}-"
        prefix = self.given.get("CROSS_COMPILE", usual)
        return f"{self.folder}/bin/{prefix}" if self.folder else prefix

    @property
    def cc(self) -> str:
        return self.given.get("CC", f"clang{llvm_suffix()}" if self.llvm else f"{self.cross}gcc")

    @property
    def ld(self) -> str:
        return self.given.get("LD", f"ld.lld{llvm_suffix()}" if self.llvm else f"{self.cross}ld")

    def binutil(self, name: str) -> str:
        return f"llvm-{name}{llvm_suffix()}" if self.llvm else f"{self.cross}{name}"

    @property
    def choice(self) -> dict[str, str]:
        """The variables with which kbuild picks these tools."""
        tools = {"LLVM": llvm_suffix() or "1"} if self.llvm else {"CROSS_COMPILE": self.cross}
        return {"ARCH": self.arch.srcarch, **tools}

    def make_variables(self, **defaults: str) -> list[str]:
        """The user's replace the `defaults`, except that KCFLAGS are added to them."""
        flags = filter(None, (each.get("KCFLAGS") for each in (defaults, self.given)))
        cc = " ".join(["patchbed-cc", self.cc, *_dialect(self.cc, fingerprints.of_tool(self.cc))])
        ours = {"CC": cc, "LD": "patchbed-ld", "KCFLAGS": " ".join(flags)}
        if (more := host_flags()) and not self.llvm:
            defaults = {"HOSTCC": " ".join(["gcc", *more]), **defaults}
        values = {**self.choice, **defaults, **self.given, **ours}
        return [f"{name}={value}" for name, value in values.items()]

    @property
    def cache_key(self) -> object:
        """Each tool counts by its files, also one that a variable names, as OBJCOPY=... does."""
        named = (value.partition(" ")[0] for value in self.given.values() if value)
        tools = self.cc, self.ld, *map(self.binutil, BINUTILS), *HOST_TOOLS, *named
        return self.arch.name, self.llvm, self.variables, list(map(fingerprints.of_tool, tools))

    def versions(self) -> dict[str, str]:
        """The versions of the compiler and the linker."""
        return {program: version(program) for program in (self.cc, self.ld)}
