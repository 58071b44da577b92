"""quilt's `series` file, which lists the patches of a directory in the order to apply them."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.source import limits

NAME = "series"
COMMENT = re.compile(r"(^|\s)#.*")
STRIP_LEVEL = re.compile(r"\s+-p ?(\d{1,3})(?!\S)")


@dataclass(frozen=True)
class PatchFile:
    path: Path
    strip: int | None = None  # the N of -pN, if a series file gives one


@dataclass(frozen=True)
class Entry:
    """A line that names a patch."""

    name: str
    line: str
    above: tuple[str, ...] = ()  # the comments and blank lines since the previous entry


@dataclass(frozen=True)
class Listing:
    path: Path
    head: tuple[str, ...] = ()  # the lines above the first entry
    entries: tuple[Entry, ...] = ()
    tail: tuple[str, ...] = ()
    line_end: str = "\n"

    @property
    def paths(self) -> list[Path]:
        """The files that it names. Unlike files(), this checks nothing."""
        return [self.path.parent / entry.name for entry in self.entries]

    def files(self) -> list[PatchFile]:
        """Return the patches, or raise BadInput for a line that cannot be honoured."""
        files: dict[Path, PatchFile] = {}
        for entry, path in zip(self.entries, self.paths, strict=True):
            words = COMMENT.sub("", entry.line)
            if len(STRIP_LEVEL.sub("", words, count=1).split()) > 1:
                raise BadInput(
                    f"{self.path} has {entry.line!r}, but only -p0, -p1 and other strip levels "
                    "are supported. To do without the option, run `quilt refresh` on that patch."
                )
            if "\0" in entry.name or not self._contains(path):
                raise BadInput(f"{self.path} names {entry.name!r}, which is outside its directory")
            if not path.is_file():
                raise BadInput(
                    f"{self.path} names {entry.name!r}: No such file. Correct that line, or "
                    f"delete {NAME} to apply the patches in the order of their names."
                )
            if path in files:
                raise BadInput(f"{self.path} names {entry.name!r} twice")
            level = STRIP_LEVEL.search(words)
            files[path] = PatchFile(path, int(level[1]) if level else None)
        return list(files.values())

    def mentions(self, name: str) -> bool:
        """Whether any line has this name, even in a comment."""
        return any(name in line for line in self._lines(self.entries, self.tail))

    def rewritten(self, names: Sequence[str], *, refreshed: set[str]) -> bytes:
        """Return the file with these patches, of which the `refreshed` ones now need -p1.

        Comments move with the patch below them. Those of a dropped patch stay where they are.
        """
        kept: dict[str, Entry] = {}
        orphans: list[str] = []
        for entry in self.entries:
            orphans += entry.above
            if (name := os.path.normpath(entry.name)) in names:
                line = _without_strip_level(entry.line) if name in refreshed else entry.line
                kept[name], orphans = Entry(name, line, tuple(orphans)), []
            elif comment := COMMENT.search(entry.line):
                orphans.append(comment[0].lstrip())
        entries = [kept.get(name) or Entry(name, name) for name in names]
        lines = self._lines(entries, [*orphans, *self.tail])
        return os.fsencode("".join(line + self.line_end for line in lines))

    def _lines(self, entries: Sequence[Entry], tail: Sequence[str]) -> list[str]:
        return [*self.head, *(line for one in entries for line in (*one.above, one.line)), *tail]

    def _contains(self, path: Path) -> bool:
        folder = self.path.parent
        if not path.is_relative_to(folder) or ".." in path.relative_to(folder).parts:
            return False
        return path.parent.resolve().is_relative_to(folder.resolve())


def read(folder: Path) -> Listing | None:
    """Return a directory's series file, if it has one."""
    if not (path := folder / NAME).is_file():
        return None
    content = limits.read(path, limits.MAX_LISTING_BYTES).removeprefix(codecs.BOM_UTF8)
    head: tuple[str, ...] = ()
    entries, above = list[Entry](), list[str]()
    for line in map(os.fsdecode, content.splitlines()):
        if not (words := COMMENT.sub("", line).split()):
            above.append(line)
            continue
        if not entries:
            head, above = tuple(above), []
        entries.append(Entry(words[0], line, tuple(above)))
        above = []
    line_end = "\r\n" if b"\r\n" in content else "\n"
    return Listing(path, head, tuple(entries), tuple(above), line_end)


def _without_strip_level(line: str) -> str:
    words = COMMENT.sub("", line)
    return STRIP_LEVEL.sub("", words) + line.removeprefix(words)
