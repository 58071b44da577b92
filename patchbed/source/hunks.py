"""Which lines of which files differ between two trees."""

import re
from dataclasses import dataclass

from patchbed.source.repo import Repo

HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
FILE = re.compile(r"^diff --git ", re.MULTILINE)


@dataclass(frozen=True)
class Hunk:
    """Lines that give way to others. An empty range is the gap before its first line."""

    old: range
    new: range


@dataclass(frozen=True)
class FileChange:
    old_path: str  # Empty for a new file.
    path: str  # Empty for a deleted one.
    hunks: tuple[Hunk, ...]

    @property
    def added(self) -> list[int]:
        return [line for hunk in self.hunks for line in hunk.new]

    @property
    def removed(self) -> list[int]:
        return [line for hunk in self.hunks for line in hunk.old]

    def moved(self, line: int) -> int:
        """Return the new number of an old line, or 0 if it is gone."""
        shift = 0
        for hunk in self.hunks:
            if line < hunk.old.start:
                break
            if line in hunk.old:
                return 0
            shift = hunk.new.stop - hunk.old.stop
        return line + shift


def between(repo: Repo, old: str, new: str) -> list[FileChange]:
    """List the changes from one tree to another. A file that has moved is one change."""
    command = "diff-tree", "-r", "--find-renames", old, new
    fields = iter(repo.git(*command, "-z", "--name-status").split("\0")[:-1])
    sections = iter(FILE.split(repo.git(*command, "--patch", "--unified=0"))[1:])
    changes = []
    for status in fields:
        first = next(fields)
        second = next(fields) if status.startswith("R") else first
        # git shows a file that becomes a link, or the reverse, as a deletion and an addition.
        text = next(sections) + (next(sections) if status == "T" else "")
        hunks = (Hunk(_lines(*at[:2]), _lines(*at[2:])) for at in HUNK.findall(text))
        paths = "" if status == "A" else first, "" if status == "D" else second
        changes.append(FileChange(*paths, tuple(hunks)))
    return changes


def _lines(start: str, count: str) -> range:
    first = int(start) + (count == "0")
    return range(first, first + int(count or 1))
