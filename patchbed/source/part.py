"""Choosing some of a series' patches by their numbers, as `b4 am -P` does."""

import re

from patchbed.errors import BadInput

ITEM = re.compile(r"(?P<first>\d{1,6})(?P<to>\s*-\s*(?P<last>\d{1,6})?)?|-(?P<from_end>\d{1,6})")


def numbers(text: str, total: int) -> list[int]:
    """Return the numbers that a text such as "2,4-5", "3-" or "-1" names. "" names them all."""
    if not text:
        return list(range(1, total + 1))
    chosen = set[int]()
    for item in text.split(","):
        if not (found := ITEM.fullmatch(item.strip())):
            raise BadInput(f"--patches takes numbers and ranges, such as 2,4-5, and not {text!r}")
        first = int(found["first"]) if found["first"] else total + 1 - int(found["from_end"])
        last = int(found["last"] or total) if found["to"] else first
        if not 1 <= first <= last <= total:
            raise BadInput(f"--patches names {item.strip()}, but the series has 1 to {total}")
        chosen.update(range(first, last + 1))
    return sorted(chosen)
