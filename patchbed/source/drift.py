"""Applying a patch to a tree that has changed since, and saying why a hunk does not fit."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

from patchbed.process import CommandFailed
from patchbed.source import apply, commits, patch
from patchbed.source.history import OLD_BLOB, History
from patchbed.source.patch import Conflict
from patchbed.source.repo import Repo
from patchbed.source.tree import Tree

FUZZ = 2, 1  # the lines of context on each side that must still match, in the order of trial
APPLY = "apply", "--cached", "--whitespace=nowarn"


@dataclass(frozen=True)
class Mismatch:
    """A hunk whose old lines are nowhere in the tree's file."""

    file: str
    number: int  # among the file's hunks
    line: int  # its first, in the file as the patch would leave it
    expected: str  # the first line that differs, at the place where the hunk fits best
    found: str | None  # the tree's line there, if the file is that long
    found_at: int
    fuzz: int = 0  # the lines of context that it must do without, to fit in just one place
    is_ambiguous: bool = False  # With less context it fits in several places.


@dataclass(frozen=True)
class Drift:
    """How a patch went onto a tree that it was not made for."""

    means: str  # such as "with fuzz"
    hunks: Sequence[Mismatch]


def mismatches(repo: Repo, tree: str, diff: bytes) -> list[Mismatch]:
    with contextlib.suppress(UnidiffParseError):
        return list(_mismatches(repo, tree, diff))
    return []


def chain(
    base: Tree, mails: Sequence[patch.Patch], history: History | None
) -> tuple[dict[str, Drift | None], Conflict | None]:
    """Return a commit for each patch up to the first conflict, and how each had to be fitted.

    The caller must hold the lock of the repository.
    """
    repo, made = base.repo, dict[str, Drift | None]()
    parent = commits.root(repo, base.id, "base")
    repo.git("read-tree", base.id, index="scratch")
    for mail in mails:
        fitted = None
        try:
            patch.apply(repo, mail.diff, name=mail.path, onto=base.origin)
        except Conflict as conflict:
            tree = commits.tree_of(repo, parent)
            is_there = apply.reverts(repo, tree, [mail])
            if is_there or not (fitted := _fit(repo, tree, mail.diff, history)):
                return made, conflict
        parent = commits.of_patch(repo, mail, repo.git("write-tree", index="scratch"), parent)
        made[parent] = fitted
    return made, None


def _fit(repo: Repo, tree: str, diff: bytes, history: History | None) -> Drift | None:
    """Put the patched tree into the scratch index, if there is no doubt where each hunk goes."""
    hunks = mismatches(repo, tree, diff)
    for _, name in OLD_BLOB.findall(diff):
        if history and (content := history.blob(name.decode())):
            repo.git("hash-object", "-w", "--stdin", stdin=content)

    attempts = {"by a three-way merge": "--3way"}
    if hunks and all(hunk.fuzz for hunk in hunks):
        attempts["with fuzz"] = f"-C{FUZZ[-1]}"
    for means, option in attempts.items():
        repo.git("read-tree", tree, index="scratch")
        with contextlib.suppress(CommandFailed):
            repo.git(*APPLY, option, stdin=diff, index="scratch")
            return Drift(means, hunks)
    return None


def _mismatches(repo: Repo, tree: str, diff: bytes) -> Iterator[Mismatch]:
    for file in PatchSet(f"{line}\n" for line in os.fsdecode(diff).split("\n")):
        if not (text := repo.read(tree, re.sub(r"^a/", "", file.source_file))):
            continue
        lines = text.removesuffix("\n").split("\n")
        for number, hunk in enumerate(file, start=1):
            if (old := _old_lines(hunk)) and not _places(old, lines):
                at, row = _best_place(old, lines, near=hunk.source_start - 1)
                found = lines[at + row] if at + row < len(lines) else None
                fuzz, places = _with_less_context(hunk, lines)
                yield Mismatch(
                    *(file.path, number, hunk.target_start, old[row], found, at + row + 1),
                    fuzz=fuzz if places == 1 else 0,
                    is_ambiguous=places > 1,
                )


def _old_lines(hunk: Hunk) -> list[str]:
    return [line.value.removesuffix("\n") for line in hunk.source_lines()]


def _places(wanted: Sequence[str], lines: Sequence[str]) -> int:
    starts = (at for at, line in enumerate(lines) if line == wanted[0])
    return sum(lines[at : at + len(wanted)] == wanted for at in starts)


def _with_less_context(hunk: Hunk, lines: Sequence[str]) -> tuple[int, int]:
    """Return the least fuzz with which a hunk fits anywhere, and in how many places it does."""
    is_change = [not line.is_context for line in hunk if line.line_type in " +-"]
    before, after = is_change.index(True), is_change[::-1].index(True)
    old = _old_lines(hunk)
    for kept in FUZZ:
        head, tail = max(0, before - kept), max(0, after - kept)
        if places := _places(old[head : len(old) - tail], lines):
            return max(head, tail), places
    return 0, 0


def _best_place(old: Sequence[str], lines: Sequence[str], *, near: int) -> tuple[int, int]:
    """Return where most of a hunk's text matches, and the first of its lines that differs there."""

    def likeness(at: int) -> tuple[int, int]:
        pairs = zip(old, lines[at : at + len(old)], strict=False)
        return sum(len(ours) + 1 for ours, theirs in pairs if ours == theirs), -abs(at - near)

    at = max(range(len(lines)), key=likeness)
    return at, next(row for row, line in enumerate(old) if lines[at + row : at + row + 1] != [line])
