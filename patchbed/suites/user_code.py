"""The user's own C programs and out-of-tree modules, built for one kernel."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed import steps
from patchbed.errors import BadInput
from patchbed.gate import Directory
from patchbed.kbuild import outside
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kbuild.make import BuildFailed
from patchbed.kconfig import fragments
from patchbed.runs.suite import Prepared
from patchbed.suites.selftests import objects
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.workspace import is_kernel_tree

MAKEFILES = "Kbuild", "Makefile"
PRODUCTS = "*.o", "*.ko", "*.mod", "*.mod.c", "modules.order", "Module.symvers"
MAX_MODULE_BYTES = 64 << 20


@dataclass(frozen=True)
class UserCode:
    builder: Builder
    programs: Sequence[Path] = ()  # C files
    modules: Sequence[Path] = ()  # folders

    def __post_init__(self) -> None:
        for file in self.programs:
            if file.suffix != ".c" or not file.is_file():
                raise BadInput(f"--compile takes a file named *.c, and {file} is not one")
        for folder in self.modules:
            if is_kernel_tree(folder) or not any((folder / name).is_file() for name in MAKEFILES):
                raise BadInput(
                    f"--module takes a module's folder with its Kbuild or Makefile, not {folder}"
                )

    def build(self, kernel: Kernel) -> Prepared:
        """The files to put into the command's folder."""
        shop = SelftestBuilder.beside(
            self.builder, Build.of(kernel, needed_by="--compile or --module")
        )
        programs = [_program(shop, file) for file in self.programs]
        modules = {file: at.absolute() for at in self.modules for file in _modules(shop, at)}
        return Prepared({str(file): file for file in (*programs, *modules)}, modules=modules)


def _program(shop: SelftestBuilder, file: Path) -> Path:
    """With the headers beside it. Not optimized, since a reproducer may do what C leaves open."""
    origin = f"#line 1 {json.dumps(str(file.absolute()), ensure_ascii=False)}\n"
    sources = {path.name: path.read_bytes() for path in sorted(file.parent.glob("*.h"))}
    sources["program.c"] = os.fsencode(origin) + file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    with _blamed(file):
        return _compiled(shop, file.name, sources, objects.headers(shop)) / "built" / file.stem


@steps.cached("selftests")
def _compiled(
    entry: Path, shop: SelftestBuilder, name: str, sources: dict[str, bytes], headers: Path
) -> None:
    with shop.building(name, entry) as scratch:
        _write(sources, scratch)
        began, trust = time.time_ns(), shop.kernel.trust
        flags = f"CFLAGS=-g -pthread -isystem {headers} -MMD -MF program.d", "LDLIBS=-lm"
        shop.make(scratch, ".", "program", *flags, read=[headers])
        scratch.copy_out("program", entry / "built" / Path(name).stem)
        read = outside.in_dependency_file(scratch.text("program.d"), trust)
    embedding = (os.fsdecode(text) for text in sources.values() if b".incbin" in text)
    read |= outside.named_in({}, (text.replace("\\", " ") for text in embedding), trust)
    steps.has_read(outside.fingerprinted(read, read_since=began))


@steps.cached("selftest-sources")
def _copied(entry: Path, sources: dict[str, bytes]) -> None:
    _write(sources, Directory(entry))


def _modules(shop: SelftestBuilder, folder: Path) -> list[Path]:
    if fragments.values(shop.kernel.dot_config).get("MODULES") != "y":
        raise BadInput(f"{shop.kernel} takes no modules. Build it with --config CONFIG_MODULES=y")
    copy = _copied(_module_sources(folder))
    with _blamed(folder):
        built = sorted(objects.modules(shop, copy, users_folder=folder).glob("*.ko"))
    if not built:
        raise BadInput(f"{folder} gives no module. Its Kbuild or Makefile needs obj-m += NAME.o")
    return built


def _module_sources(folder: Path) -> dict[str, bytes]:
    """Without hidden files, a workspace's build/, and what an earlier make has left."""
    files = []
    for top, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if name[0] != "." and name != "build")
        paths = (Path(top, name) for name in names if name[0] != ".")
        files += [path for path in paths if path.is_file() and not any(map(path.match, PRODUCTS))]
    if sum(file.stat().st_size for file in files) > MAX_MODULE_BYTES:
        raise BadInput(f"{folder} holds over {MAX_MODULE_BYTES >> 20} MiB, too much for a module")
    return {str(file.relative_to(folder)): file.read_bytes() for file in sorted(files)}


def _write(sources: Mapping[str, bytes], folder: Directory) -> None:
    for name, content in sources.items():
        folder.write(name, content)


@contextmanager
def _blamed(source: Path) -> Iterator[None]:
    try:
        yield
    except BuildFailed as failure:
        error = objects.IN_PLACE.sub(lambda _: f"{source.absolute()}/", failure.error)
        raise BadInput(f"{source} does not compile\n{error}") from None
