"""The warnings and errors in a compiler's output."""

import re
from collections import Counter
from collections.abc import Iterable

from patchbed.workflows.review.model import Finding

DIAGNOSTIC = re.compile(
    r"(?:\.+/)*([^\s:]+):(\d+):(?:\d+:)? ((?:warning|(?:fatal )?error): .*)", re.IGNORECASE
)


def parse(lines: Iterable[str]) -> list[Finding]:
    """Each is listed once, though a header's come again with every file that includes it."""
    matches = filter(None, map(DIAGNOSTIC.match, lines))
    return list(dict.fromkeys(Finding(match[3], match[1], int(match[2])) for match in matches))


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
