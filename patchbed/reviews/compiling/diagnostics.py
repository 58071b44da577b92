"""The warnings and errors in a compiler's output."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from patchbed.reviews.results import Finding

SOURCES = ".c", ".S"
PLACE = r"(?:\.+/)*([^\s:]+):(\d+):(?:\d+:)?"
DIAGNOSTIC = re.compile(rf"{PLACE} ((?:warning|(?:fatal )?error): .*)", re.IGNORECASE)
EXPANSION = re.compile(rf"{PLACE} note: in expansion of macro")
OBJTOOL = re.compile(r"(\S+/\S+)\.o: ((?:warning|error): objtool: .*)")
OFFSET = re.compile(r"\+0x[0-9a-f]+")  # Any change moves it.
INCLUDER = re.compile(r"(?:In file included)? +from (?:\.+/)*([^\s:]+\.[cS]):\d+")
LEADS_TO = re.compile(
    r"^(In file included)? +from |^ +inlined from |\b[Ii]n function |At top level"
)
EXPLAINS = re.compile(r"(?!  [A-Z][A-Z0-9_]+ +\S| +from )\s|\S+ note: ")
TO_SOURCE = re.compile(r"(?<!\S)(\.+/)+(?=\w\S*:)")  # from the object tree
MOST_LINES = 14  # of one diagnostic
# A program crashed, or is not on PATH. A missing script of the tree would have a slash.
BROKEN_TOOL = re.compile(
    r"^\S.*(internal compiler error|Segmentation fault|: [\w.+-]+: (command )?not found$)", re.M
)


def parse(lines: Iterable[str]) -> list[Finding]:
    """List each one once, though a header's come again with every file that includes it.

    gcc gives the place of a macro's definition first, and that of its use last.
    """
    found, lines = list[Finding](), list(lines)
    for index, line in enumerate(lines):
        if match := DIAGNOSTIC.match(line):
            found.append(Finding(match[3], match[1], int(match[2]), around(lines, index)))
        elif match := OBJTOOL.match(line):
            found.append(Finding(OFFSET.sub("", match[2]), f"{match[1]}.c", detail=line))
        elif found and (use := EXPANSION.match(line)):
            found[-1] = replace(found[-1], file=use[1], line=int(use[2]))
    return list(dict.fromkeys(found))


def around(lines: Sequence[str], index: int) -> str:
    """Return a diagnostic with the lines that lead to it, its source and its notes."""
    first = last = index
    while first and LEADS_TO.search(lines[first - 1]):
        first -= 1
    for number in range(first, index):  # How a source includes a macro tells its author nothing.
        if (includer := INCLUDER.match(lines[number])) and f"{includer[1]}:" in lines[index]:
            first = number + 1
    while last + 1 < min(len(lines), index + MOST_LINES) and EXPLAINS.match(lines[last + 1]):
        last += 1
    return TO_SOURCE.sub("", "\n".join(lines[first : last + 1]))


def sources(lines: Sequence[str]) -> list[str]:
    """Return the C and assembly files whose compilation gave some diagnostic."""
    includers = (match[1] for match in map(INCLUDER.match, lines) if match)
    own = (one.file for one in parse(lines) if one.file.endswith(SOURCES))
    return sorted({*includers, *own})


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [found for found in findings if not found.text.lower().startswith("warning")]


def first_error(output: str) -> Finding:
    """Return the first error that has a file and a line, or else all of the output."""
    return next(iter(errors(parse(output.splitlines()))), Finding(output))


def new(before: Iterable[str], after: Iterable[str]) -> list[Finding]:
    return not_among(parse(before), parse(after))


def not_among(old: Sequence[Finding], now: Sequence[Finding]) -> list[Finding]:
    """Return the findings that are new.

    Lines move, so one is old if the same file had the same text. Code also moves between files, so
    it is old too if that text has gone from another file.
    """

    def beyond(
        some: Sequence[Finding], others: Sequence[Finding], key: Callable[[Finding], Hashable]
    ) -> list[Finding]:
        spare, left = Counter(map(key, others)), []
        for found in some:
            spare[key(found)] -= 1
            left += [found] if spare[key(found)] < 0 else []
        return left

    def in_file(found: Finding) -> Hashable:
        return found.file, found.text

    return beyond(beyond(now, old, in_file), beyond(old, now, in_file), lambda found: found.text)
