"""The parts of a patch from its "---" line on: notes, a diffstat, the diff, and what follows."""

import re
from dataclasses import dataclass

FIRST_FILE = re.compile(
    rb"^(?:diff --git \S+ .|(?:Index: .*\n=+\n)?(?:diff -.*\n)?--- .*\n\+\+\+ )", re.MULTILINE
)
DIFFSTAT = re.compile(
    rb"(?:^ \S.*\| +(?:\d+|Bin).*\n)+ \d+ files? changed.*\n"
    rb"(?: (?:create|delete|rename|copy|rewrite|mode) .*\n)*",
    re.MULTILINE,
)
BINARY = re.compile(rb"^GIT binary patch\n(?:(?:literal|delta) \d+\n(?:.+\n)*\n?)+", re.MULTILINE)
HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
HEADER = re.compile(
    rb"diff -|Index: |={20}|--- \S|\+\+\+ |\\ |index \w+\.\.|(old|new|new file|deleted file) mode "
    rb"|(dis)?similarity index |(rename|copy) (from|to) |Binary files "
)


@dataclass(frozen=True)
class Diff:
    preface: bytes  # the "---" line, the notes and the diffstat
    text: bytes  # what `git apply` reads
    trailer: bytes  # base-commit and prerequisite lines, and the signature
    files: frozenset[bytes]
    lines: frozenset[tuple[bytes, bytes]]  # each added or removed line, with its file

    @property
    def diffstat(self) -> bytes:
        return [b"", *DIFFSTAT.findall(self.preface)][-1]

    @property
    def notes(self) -> bytes:
        """What a person wrote between the commit message and the diff."""
        notes = self.with_diffstat(b"").removeprefix(b"---\n")
        return notes.strip(b"\n") + b"\n\n" if notes.strip() else b""

    def with_diffstat(self, diffstat: bytes) -> bytes:
        """The preface with another diffstat, if it has one."""
        if not self.diffstat:
            return self.preface
        before, _, after = self.preface.rpartition(self.diffstat)
        return before + diffstat + after


def parse(patch: bytes) -> Diff:
    start = found.start() if (found := FIRST_FILE.search(patch)) else 0
    text, trailer, files, lines = [], [], set(), set()
    file, old, new, position = b"", 0, 0, start
    while position < len(patch):
        binary = BINARY.match(patch, position)
        end = binary.end() if binary else patch.find(b"\n", position) + 1 or len(patch)
        line, position = patch[position:end], end
        if old > 0 or new > 0:  # The lines that the hunk still has, before and after the change.
            old -= not line.startswith((b"+", b"\\"))
            new -= not line.startswith((b"-", b"\\"))
            if line.startswith((b"+", b"-")) and line[1:].strip():
                lines.add((file, line))
        elif hunk := HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
        elif name := re.match(rb"(?:diff --git .* |--- |\+\+\+ )[^/\n]+/([^\t\n]+)", line):
            files.add(file := name[1])
        elif not binary and not HEADER.match(line):
            trailer.append(line)
            continue
        text.append(line)
    return Diff(
        patch[:start], b"".join(text), b"".join(trailer), frozenset(files), frozenset(lines)
    )
