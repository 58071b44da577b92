"""The warnings and errors in a compiler's output."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from patchbed.reviews.results import Finding

SOURCES = ".c", ".S"
PLACE = r"(?:\.+/)*([^\s:]+):(\d+):(?:\d+:)?"
DIAGNOSTIC = re.compile(rf"{PLACE} ((?:warning|(?:fatal )?error): .*)", re.IGNORECASE)
EXPANSION = re.compile(rf"{PLACE} note: in expansion of macro")
OBJTOOL = re.compile(r"(\S+/\S+)\.o: ((?:warning|error): objtool: .*)")
OFFSET = re.compile(r"\+0x[0-9a-f]+")  # Any change moves it.
INCLUDER = re.compile(r"(?:In file included)? +from (?:\.+/)*([^\s:]+\.[cS]):\d+")
# A program crashed, or is not on PATH. A missing script of the tree would have a slash.
BROKEN_TOOL = re.compile(
    r"^\S.*(internal compiler error|Segmentation fault|: [\w.+-]+: (command )?not found$)", re.M
)


def parse(lines: Iterable[str]) -> list[Finding]:
    """List each one once, though a header's come again with every file that includes it.

    gcc gives the place of a macro's definition first, and that of its use last.
    """
    found: list[Finding] = []
    for line in lines:
        if match := DIAGNOSTIC.match(line):
            found.append(Finding(match[3], match[1], int(match[2])))
        elif match := OBJTOOL.match(line):
            found.append(Finding(OFFSET.sub("", match[2]), f"{match[1]}.c"))
        elif found and (use := EXPANSION.match(line)):
            found[-1] = Finding(found[-1].text, use[1], int(use[2]))
    return list(dict.fromkeys(found))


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
