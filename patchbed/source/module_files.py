"""Which of the user's files the build of an out-of-tree module sees. They are only read."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.source.repo import ask
from patchbed.workspace import is_kernel_tree

PRODUCTS = "*.o", "*.ko", "*.mod", "*.mod.c", "modules.order", "Module.symvers"
MAX_BYTES = 64 << 20
MAX_FILES = 20_000
NAMES_PATHS = re.compile(r"(Makefile|Kbuild).*|.*\.(c|h|S|mk)")
UPWARDS = re.compile(r"(?:\.\./)+[\w+-][\w./+-]*")


@dataclass(frozen=True)
class ModuleFiles:
    root: Path  # It has the module's directory, and all of the files.
    folder: str  # that directory, from the root
    files: dict[str, tuple[bytes, bool]]  # each one's content, and whether it is executable

    @classmethod
    def of(cls, folder: Path) -> "ModuleFiles":
        """Take its directory, what that names with ../, and its git work tree if that is small."""
        folder = folder.resolve()
        files = _named_from(folder)
        if top := _work_tree(folder):
            listing = ask(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
            with suppress(BadInput):
                files = _limited(top, [*files, *_each(top / n for n in listing.split("\0")[:-1])])
        root = Path(os.path.commonpath([folder, *files]))
        contents = {
            str(file.relative_to(root)): (file.read_bytes(), bool(file.stat().st_mode & 0o100))
            for file in sorted(files)
        }
        return cls(root, str(folder.relative_to(root)), contents)


def _work_tree(folder: Path) -> Path | None:
    """A home directory may be one for the sake of its dot files."""
    with suppress(CommandFailed):
        top = Path(ask(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
        return None if is_kernel_tree(top) or top == Path.home().resolve() else top
    return None


def _named_from(folder: Path) -> list[Path]:
    files = _limited(folder, _each([folder]))
    for file in files:  # The list grows.
        if NAMES_PATHS.fullmatch(file.name):
            names = {*UPWARDS.findall(file.read_text(errors="replace"))}
            paths = {Path(os.path.normpath(file.parent / name)) for name in names}
            if paths := {
                p for p in paths - {*files} if not folder.is_relative_to(p) and p.exists()
            }:
                files[:] = _limited(folder, [*files, *_each(sorted(paths))])
    return files


def _each(paths: Iterable[Path], above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follow links. Leave out hidden files, a workspace's build/, and what a make has left."""
    for path in paths:
        if path.is_file() and not any(map(path.match, PRODUCTS)):
            yield path
        elif path.is_dir() and (real := path.resolve()) not in above and not is_kernel_tree(real):
            inner = (one for one in sorted(path.iterdir()) if one.name[0] != ".")
            yield from _each((o for o in inner if o.name != "build" or o.is_file()), above | {real})


def _limited(folder: Path, files: Iterable[Path]) -> list[Path]:
    kept, size = dict[Path, None](), 0
    for file in (file for file in files if file not in kept):
        kept[file], size = None, size + file.stat().st_size
        if size > MAX_BYTES or len(kept) > MAX_FILES:
            limit = f"{MAX_BYTES >> 20} MiB" if size > MAX_BYTES else f"{MAX_FILES} files"
            raise BadInput(f"{folder} and what it names hold over {limit}, too much for a module")
    return list(kept)
