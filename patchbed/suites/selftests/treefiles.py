"""Copying and reading a tree's files, without following its links to the host's."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from patchbed import cache, sandbox
from patchbed.progress import SILENT, Progress
from patchbed.source.tree import Tree


def export(tree: Tree, paths: Iterable[str], progress: Progress = SILENT) -> Path:
    """A folder with those of the paths that the tree has. It is cached: do not change it."""
    entries = tree.repo.entries(tree.id, paths)

    def fill(entry: Path) -> None:
        tree.repo.extract(tree.id, list(entries), entry)

    return cache.entry("selftest-sources", cache.digest(entries), fill, progress)


def copy(source: Path, scratch: Path, *, without: Callable[[Path], bool] | None = None) -> None:
    """Copy exported files to where make will run. Links stay links."""

    def ignore(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if without and without(Path(folder, name))]

    shutil.copytree(source, scratch, symlinks=True, ignore=ignore, dirs_exist_ok=True)


def keep(root: Path, path: Path, target: Path) -> None:
    """Copy a file or folder out of the tree at `root`. Refuse links that lead out of that tree."""
    if path.is_dir():
        sandbox.inside(root, path)
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            kept = target / file.relative_to(path)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sandbox.inside(root, file), kept)


def text(root: Path, path: Path) -> str:
    """A file of a tree, or nothing if there is none."""
    return sandbox.inside(root, path).read_text(errors="replace") if path.is_file() else ""
