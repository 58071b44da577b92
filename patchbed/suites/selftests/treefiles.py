"""Copying and reading a tree's files, without following its links to the host's."""

import os
from collections.abc import Iterable
from pathlib import Path

from patchbed import gate, steps
from patchbed.progress import SILENT, Progress
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed


def export(tree: Tree, paths: Iterable[str], progress: Progress = SILENT) -> Path:
    """Return a folder with those of the paths that the tree has. It is cached: do not change it."""
    return _extracted(tree.repo.entries(tree.id, paths), Unkeyed(tree), progress)


@steps.cached("selftest-sources")
def _extracted(
    entry: Path, files: dict[str, str], example: Unkeyed[Tree], progress: Progress
) -> None:
    """`files` has the id of each, so any tree with those will do. None of its code runs."""
    example.value.repo.extract(example.value.id, list(files), entry)


def text(root: Path, path: Path) -> str:
    """Read a file of an exported tree. An absent one is empty."""
    return gate.Directory(root, inner_links=True).text(os.path.relpath(path, root))
