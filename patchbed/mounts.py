"""Which of the host's files a sandbox needs, so that it runs the same tools as any other build."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from patchbed import process

# Every sandbox sees these. Home folders are not among them.
SYSTEM = (
    *("/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache"),
)
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH")

# The programs that a kernel tree runs, or that patchbed runs on its files.
TOOL = re.compile(
    r"""(llvm-|(x86_64|aarch64|riscv64)-[\w-]+-)?
    (gcc|cc|g\+\+|c\+\+|cpp|gcov|clang|clang\+\+|llc|rustc|rustdoc|bindgen|ccache
    |as|ld|ld\.\w+|lld|ar|ranlib|nm|objcopy|objdump|readelf|strip|size|strings|addr2line
    |pahole|sparse|bpftool|gdb|gdb-multiarch|depmod|kmod|dtc|openssl|pkg-config|pkgconf
    |make|flex|bison|m4|bc|perl|python|python3|sh|bash|awk|gawk|sed|grep|find|xargs|diff|cmp|rsync
    |tar|cpio|gzip|bzip2|xz|lzma|lzop|lz4|lz4c|zstd)
    (-\d+)?""",
    re.VERBOSE,
)
# What a tool installed as PREFIX/bin/TOOL may need from PREFIX. Not all of share/ or etc/:
# under ~/.local, those hold the user's data.
IN_PREFIX = (
    *("lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg"),
    *("x86_64-*linux*", "aarch64-*linux*", "riscv64-*linux*"),
    *("share/bison", "share/gdb", "share/gcc-*", "share/perl*", "share/pkgconfig"),
)
# Less, where PREFIX is the home folder itself: ~/lib and ~/include may hold the user's own work.
IN_HOME = ("lib/gcc", "libexec/gcc", "lib/clang", "lib/python3*", "lib/perl5", "share/bison")
# What ROOT/shims/TOOL needs from ROOT, for a version manager such as pyenv or plenv.
BESIDE_SHIMS = ("bin", "libexec", "plugins", "*env.d", "version", "versions")
ABSOLUTE_PATH = re.compile(r"(?<![\w}])/[\w./+-]+")
MAX_SCRIPT_BYTES = 1 << 16


def read_only(paths: Iterable[Path]) -> list[str]:
    """bwrap's options to show these paths, and the links on the way to them, but nothing else.

    Links stay links, because a program finds its libraries from where it really is.
    """
    steps = dict.fromkeys(step for path in paths for step in _steps(path))
    bound = {*map(Path, SYSTEM), *(Path(step[-1]) for step in steps if step[0] == "--ro-bind")}

    def needed(step: tuple[str, ...]) -> bool:
        path = Path(step[-1])
        covered = not bound.isdisjoint(path.parents)
        return not covered and str(path) not in SYSTEM

    return [word for step in filter(needed, steps) for word in step]


def is_system(path: str | Path) -> bool:
    """Tell whether every sandbox sees a file, wherever the links on the way to it lead."""
    return any(Path(os.path.realpath(path)).is_relative_to(top) for top in SYSTEM)


def users_tools() -> list[Path]:
    """The tools on PATH that lie outside the system's folders, or are links that lead outside."""
    found = (tool for folder in _folders("PATH") for tool in _tools_in(folder))
    return [tool for tool in found if read_only([tool])]


def rustup_home() -> Path:
    return Path.home() / ".rustup"


def for_tools() -> list[Path]:
    """The user's own tools and libraries, with the files that those need."""
    return _for_tools(*map(os.environ.get, SEARCH_PATHS))


@functools.cache
def _for_tools(*search_paths: str | None) -> list[Path]:
    """The arguments are only the cache's key."""
    needed: list[Path] = []
    for folder in _folders("LD_LIBRARY_PATH"):
        needed += [folder] if folder in _in_prefix(folder.parent) else folder.glob("*.so*")
    for folder in _folders("PKG_CONFIG_PATH"):
        needed += folder.glob("*.pc")
        homes = (parent for parent in folder.parents[:2] if parent.name in IN_PREFIX)
        needed += [path for library in homes for path in _in_prefix(library.parent)]

    pending, seen = users_tools(), set()
    while pending:
        if (tool := pending.pop()) in seen or not read_only([tool]):
            continue
        seen.add(tool)
        needed += [tool, *libraries(tool)]
        pending += _named_in_script(tool)
        if tool.name == "rustc":  # rustup's rustc only runs one of the toolchains there.
            needed.append(rustup_home())
        for folder in {tool.parent, tool.resolve().parent}:
            if folder.name in ("bin", "sbin"):
                needed += [*_in_prefix(folder.parent), *_tools_in(folder)]
            if folder.name == "bin" and (folder.parent / "root/usr").is_dir():
                needed.append(folder.parent / "root")  # patchbed has unpacked it from Debian.
            elif folder.name == "shims":
                needed += [path for name in BESIDE_SHIMS for path in folder.parent.glob(name)]
    # A link such as ~/lib -> ~ must not bring the whole home folder in.
    home = Path.home().resolve()
    return [path for path in needed if not home.is_relative_to(os.path.realpath(path))]


def _steps(path: Path) -> Iterator[tuple[str, ...]]:
    """Walk a path as the kernel does, and give a bwrap option for each link and for its end."""
    if not os.access(path, os.F_OK):
        return
    at, pending = Path("/"), list(path.absolute().parts)
    while pending:
        part = pending.pop(0)
        if part == "..":
            yield "--dir", str(at)
            at = at.parent
        elif (at / part).is_symlink():
            target = (at / part).readlink()
            yield "--symlink", str(target), str(at / part)
            pending[:0] = target.parts
        else:
            at /= part
    yield "--ro-bind", str(at), str(at)


def _folders(variable: str) -> list[Path]:
    folders = map(Path, os.environ.get(variable, "").split(os.pathsep))
    return [folder for folder in folders if folder.is_absolute() and os.access(folder, os.R_OK)]


def _tools_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if TOOL.fullmatch(path.name) and is_program(path)]


def is_program(path: Path) -> bool:
    return os.access(path, os.R_OK | os.X_OK) and path.is_file()


def _in_prefix(prefix: Path) -> list[Path]:
    patterns = IN_HOME if prefix.resolve() == Path.home().resolve() else IN_PREFIX
    return [path for pattern in patterns for path in prefix.glob(pattern)]


def libraries(program: Path) -> list[Path]:
    try:
        listing = process.run(["ldd", program.resolve()])
    except process.CommandFailed:  # It is a script, or is linked statically.
        return []
    return [Path(name) for name in re.findall(r"(/.*) \(0x", listing)]


def script_text(program: Path) -> str:
    """Return the start of a program if it is a script, and otherwise nothing."""
    with program.open(errors="replace") as file:
        text = file.read(MAX_SCRIPT_BYTES)
    return text if text.startswith("#!") else ""


def _named_in_script(program: Path) -> list[Path]:
    """Return a wrapper script's interpreter, and the programs that it names in full."""
    return list(filter(is_program, map(Path, ABSOLUTE_PATH.findall(script_text(program)))))
