"""The names that some lines of C declare, and that other files may use."""

import re
from collections.abc import Iterable, Iterator

from patchbed.kconfig.conditionals import without_comments

ATTRIBUTE = re.compile(r"\b__(printf|scanf|aligned|section|attribute__|acquires|releases)\(.*?\)+")
AGGREGATE = re.compile(r"(?:typedef\s+)?(?:struct|union|enum)\s*(\w*)\s*\{")
MEMBER = re.compile(r"\(\s*\*\s*(\w+)\s*\)\s*\(|(\w+)\s*(?:\[.*\]\s*|:\s*\d+\s*)?(?:[;,=]|$)")
TOP_LEVEL = [
    re.compile(pattern)
    for pattern in (
        r"#\s*define\s+(\w+)",
        r"[A-Z_]*(?:EXPORT|DEFINE|DECLARE)_\w+\(\s*(\w+)\s*[,)]",
        r"[^(=]*\(\s*\*\s*(\w+)\s*\)\s*\(",
        r"[^(=]*?(\w+)\s*\(",
        r"[^(]*?(\w+)\s*(?:\[.*\]\s*)?[;={]",
    )
]


def on_lines(text: str, numbers: Iterable[int]) -> list[str]:
    """Return what each line of a header declares, or else what it is a part of."""
    lines, found = _lines(text), list[str]()
    for number in (number for number in numbers if lines[number - 1].strip()):
        head = head_of(lines, number)
        if head is not lines[number - 1] and AGGREGATE.match(head):
            member = MEMBER.search(lines[number - 1])
            found += filter(None, member.groups() if member else ())
        found += _name(head)
    return list(dict.fromkeys(name for name in found if not name[0].isdigit()))


def global_on_lines(text: str, numbers: Iterable[int]) -> list[str]:
    """Return the symbols that some lines of a source define or export for other files."""
    lines = _lines(text)
    heads = (lines[number - 1] for number in numbers)
    public = (head for head in heads if re.match(r"(?!static|extern|typedef)[A-Za-z]", head))
    names = (name for head in public if not AGGREGATE.match(head) for name in _name(head))
    return list(dict.fromkeys(name for name in names if not re.match("MODULE_|module_", name)))


def head_of(lines: list[str], number: int) -> str:
    """Return the line that begins the function, macro or type that a line is in."""
    above = reversed(lines[:number])
    return next((line for line in above if re.match(r"#\s*define|(?!\w+:)[A-Za-z_]", line)), "")


def _lines(text: str) -> list[str]:
    return ATTRIBUTE.sub("", without_comments(text)).split("\n")


def _name(head: str) -> Iterator[str]:
    found = next(filter(None, (pattern.match(head) for pattern in TOP_LEVEL)), None)
    if found and found[1] not in ("enum", "struct", "union"):
        yield found[1]
