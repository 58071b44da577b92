"""Searching a whole tree. In a checkout that takes seconds, and the answer is kept."""

from collections.abc import Sequence
from pathlib import Path

from patchbed import state, steps
from patchbed.kbuild.builder import Builder
from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.source.repo import Match
from patchbed.source.tree import Tree


def search(builder: Builder, tree: Tree, pattern: str, globs: Sequence[str]) -> list[Match]:
    """Return the matches of a Perl regular expression, in the files that make can be asked for."""
    return state.read(_searched(builder, tree, pattern, globs) / "matches", list[Match])


@steps.cached("checks")
def _searched(
    entry: Path, builder: Builder, tree: Tree, pattern: str, globs: Sequence[str]
) -> None:
    with tree.repo.locked(builder.progress):
        builder.check_out(tree)
        found = tree.repo.search(pattern, globs)
    state.save(entry / "matches", [one for one in found if PLAIN_PATH.fullmatch(one.file)])
