"""Searching a tree without checking it out."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from patchbed import process
from patchbed.source.repo import UNCONFIGURED
from patchbed.source.tree import Tree


class Line(NamedTuple):
    file: str
    number: int
    text: str


class Blob(NamedTuple):
    mode: str
    id: str


def matching(tree: Tree, pattern: str, *globs: str) -> list[Line]:
    """Return the lines in which an extended regular expression is found."""
    return _grep(tree, "--extended-regexp", [pattern], globs)


def containing(tree: Tree, texts: Iterable[str], *globs: str) -> list[Line]:
    """Return the lines that have any of some texts."""
    return _grep(tree, "--fixed-strings", texts, globs)


def _grep(tree: Tree, syntax: str, patterns: Iterable[str], globs: Iterable[str]) -> list[Line]:
    # An empty line among them would match everything.
    if not (stdin := os.fsencode("\n".join(one for one in patterns if one and "\n" not in one))):
        return []
    command = "grep", "-znI", syntax, "-f", "-", tree.id, "--", *(f":(glob){one}" for one in globs)
    try:
        output = tree.repo.git(*command, stdin=stdin)
    except process.CommandFailed as error:
        if error.returncode == 1:  # There is none.
            return []
        raise
    rows = (row.removeprefix(f"{tree.id}:").split("\0", 2) for row in output.split("\n"))
    return [Line(row[0], int(row[1]), row[2]) for row in rows if len(row) == 3]


def blobs(tree: Tree, *folders: str) -> dict[str, Blob]:
    """List the files under some folders."""
    rows = tree.repo.git("ls-tree", "-rz", tree.id, "--", *folders).split("\0")[:-1]
    fields = ((*about.split(), path) for about, path in (row.split("\t", 1) for row in rows))
    return {path: Blob(mode, id) for mode, kind, id, path in fields if kind == "blob"}


def index_in(tree: Tree, folder: Path) -> None:
    """Make a folder a repository in which `git ls-files` lists a tree, for a script that asks."""
    env = process.environment() | UNCONFIGURED
    process.run(["git", "init", "--template="], cwd=folder, env=env)
    tree.repo.git("read-tree", tree.id, index=folder / ".git/index")
