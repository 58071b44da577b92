"""Copying and reading a tree's files, without following its links to the host's."""

import os
from collections.abc import Iterable
from pathlib import Path

from patchbed import cache, gate
from patchbed.progress import SILENT, Progress
from patchbed.source.tree import Tree


def export(tree: Tree, paths: Iterable[str], progress: Progress = SILENT) -> Path:
    """A folder with those of the paths that the tree has. It is cached: do not change it."""
    entries = tree.repo.entries(tree.id, paths)

    def fill(entry: Path) -> None:
        tree.repo.extract(tree.id, list(entries), entry)

    return cache.entry("selftest-sources", cache.digest(entries), fill, progress)


def text(root: Path, path: Path) -> str:
    """Read a file of an exported tree. An absent one is empty."""
    return gate.Directory(root, inner_links=True).text(os.path.relpath(path, root))
