"""The user's own C programs and out-of-tree modules, built for one kernel."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import steps
from patchbed.errors import BadInput
from patchbed.gate import Directory
from patchbed.kbuild import outside
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import OUTSIDE_MODULES
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kbuild.make import BuildFailed
from patchbed.kconfig import fragments
from patchbed.runs.suite import Prepared
from patchbed.settings import words
from patchbed.source.module_files import ModuleFiles
from patchbed.suites.selftests import objects
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.workspace import is_kernel_tree

MAKEFILES = "Kbuild", "Makefile"
# Those that the guest has, by the start of their headers' names.
LIBRARIES = {
    "liburing": ("uring",),
    "numa": ("numa",),
    "sys/capability.h": ("cap",),
    "cap-ng.h": ("cap-ng",),
    "libelf.h": ("elf",),
    "gelf.h": ("elf",),
    "libmnl/": ("mnl",),
    "popt.h": ("popt",),
    "openssl/": ("ssl", "crypto"),
    "zlib.h": ("z",),
}
INCLUDED = re.compile(rb'(?m)^\s*#\s*include\s*[<"]([^>"]+)')
UNDEFINED = re.compile(r"modpost: .* undefined")
IN_COPY = re.compile(rf"\S*\b{OUTSIDE_MODULES}/|^(?=[\w/-]+\.[chS]:)", re.MULTILINE)


@dataclass(frozen=True)
class UserCode:
    builder: Builder
    programs: Sequence[Path] = ()  # C files
    modules: Sequence[Path] = ()  # folders
    cflags: str = ""  # for the programs

    def __post_init__(self) -> None:
        if self.cflags and not self.programs:
            raise BadInput("--cflags is for the programs of --compile, so give that too")
        for file in self.programs:
            if file.suffix != ".c" or not file.is_file():
                raise BadInput(f"--compile takes a file named *.c, and {file} is not one")
        for folder in self.modules:
            if is_kernel_tree(folder) or not any((folder / name).is_file() for name in MAKEFILES):
                raise BadInput(
                    f"--module takes a module's directory with its Kbuild or Makefile, not {folder}"
                )

    def build(self, kernel: Kernel) -> Prepared:
        """The files to put into the command's folder."""
        shop = SelftestBuilder.beside(
            self.builder, Build.of(kernel, needed_by="--compile or --module")
        )
        programs = [_program(shop, file, words("--cflags", self.cflags)) for file in self.programs]
        modules = _modules(shop, self.modules)
        return Prepared({str(file): file for file in (*programs, *modules)}, modules=modules)


def _program(shop: SelftestBuilder, file: Path, flags: list[str]) -> Path:
    """With the headers beside it. Not optimized, since a reproducer may do what C leaves open."""
    origin = f"#line 1 {json.dumps(str(file.absolute()), ensure_ascii=False)}\n"
    sources = {path.name: path.read_bytes() for path in sorted(file.parent.glob("*.h"))}
    sources["program.c"] = os.fsencode(origin) + file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        entry = _compiled(shop, file.name, sources, objects.headers(shop), flags)
    except BuildFailed as failure:
        raise BadInput(f"{file} does not compile\n{failure.error}") from None
    return entry / "built" / file.stem


@steps.cached("selftests")
def _compiled(
    entry: Path,
    shop: SelftestBuilder,
    name: str,
    sources: dict[str, bytes],
    headers: Path,
    more: list[str],
) -> None:
    with shop.building(name, entry) as scratch:
        for source, content in sources.items():
            scratch.write(source, content)
        began, trust = time.time_ns(), shop.kernel.trust
        last = shlex.join([*more, *(f"-l{one}" for one in _libraries(sources.values()))])
        flags = f"CFLAGS=-g -pthread -isystem {headers} -MMD -MF program.d"
        shop.make(
            scratch, ".", "program", flags, f"LDLIBS={last.replace('$', '$$')}", read=[headers]
        )
        scratch.copy_out("program", entry / "built" / Path(name).stem)
        read = outside.in_dependency_file(scratch.text("program.d"), trust)
    embedding = (os.fsdecode(text) for text in sources.values() if b".incbin" in text)
    read |= outside.named_in({}, (text.replace("\\", " ") for text in embedding), trust)
    steps.has_read(outside.fingerprinted(read, read_since=began))


def _libraries(sources: Iterable[bytes]) -> list[str]:
    headers = [os.fsdecode(name) for text in sources for name in INCLUDED.findall(text)]
    used = (start for start in LIBRARIES if any(name.startswith(start) for name in headers))
    return [*(library for start in used for library in LIBRARIES[start]), "m"]


@steps.cached("selftest-sources")
def _copied(entry: Path, files: dict[str, tuple[bytes, bool]]) -> None:
    for name, (content, is_executable) in files.items():
        with Directory(entry).create(name, 0o755 if is_executable else 0o644) as file:
            file.write(content)


def _modules(shop: SelftestBuilder, folders: Sequence[Path]) -> dict[Path, Path]:
    """Return each module, with the top of its sources. One may use what another exports."""
    if folders and fragments.values(shop.kernel.dot_config).get("MODULES") != "y":
        raise BadInput(f"{shop.kernel} takes no modules. Build it with --config CONFIG_MODULES=y")
    modules, made, waiting, put_off = dict[Path, Path](), list[Path](), list(folders), 0
    while waiting:
        source = ModuleFiles.of(folder := waiting.pop(0))
        try:
            entry = objects.users_modules(shop, _copied(source.files), source, after=made)
        except BuildFailed as failure:
            if UNDEFINED.search(failure.error) and put_off < len(waiting):
                waiting, put_off = [*waiting, folder], put_off + 1
                continue
            raise _refusal(failure, folder, source.root) from None
        if not (built := sorted(entry.glob("*.ko"))):
            raise BadInput(
                f"{folder} gives no module. Its Kbuild or Makefile needs obj-m += NAME.o"
            )
        modules, made, put_off = modules | dict.fromkeys(built, source.root), [*made, entry], 0
    return modules


def _refusal(failure: BuildFailed, source: Path, root: Path) -> BadInput:
    """Name the user's own files. Since Linux 6.13 the compiler runs in a module's directory."""
    error = IN_COPY.sub(lambda at: f"{root if at[0] else source.absolute()}/", failure.error)
    return BadInput(f"{source} does not compile\n{error}")
