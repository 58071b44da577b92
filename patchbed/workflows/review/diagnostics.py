"""The warnings and errors in a compiler's output."""

import re
from collections import Counter
from collections.abc import Iterable

from patchbed.workflows.review.model import Finding

PLACE = r"(?:\.+/)*([^\s:]+):(\d+):(?:\d+:)?"
DIAGNOSTIC = re.compile(rf"{PLACE} ((?:warning|(?:fatal )?error): .*)", re.IGNORECASE)
EXPANSION = re.compile(rf"{PLACE} note: in expansion of macro")


def parse(lines: Iterable[str]) -> list[Finding]:
    """Each is listed once, though a header's come again with every file that includes it.

    gcc gives the place of a macro's definition first, and that of its use last.
    """
    found: list[Finding] = []
    for line in lines:
        if match := DIAGNOSTIC.match(line):
            found.append(Finding(match[3], match[1], int(match[2])))
        elif found and (use := EXPANSION.match(line)):
            found[-1] = Finding(found[-1].text, use[1], int(use[2]))
    return list(dict.fromkeys(found))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [found for found in findings if not found.text.lower().startswith("warning")]


def first_error(output: str) -> Finding:
    """With its file and line if it has them, and otherwise all of the output."""
    return next(iter(errors(parse(output.splitlines()))), Finding(output))


def new(before: Iterable[str], after: Iterable[str]) -> list[Finding]:
    """Lines move, so a diagnostic is old if the same file had the same text, as many times."""
    old = Counter((found.file, found.text) for found in parse(before))
    added = []
    for found in parse(after):
        old[found.file, found.text] -= 1
        if old[found.file, found.text] < 0:
            added.append(found)
    return added
