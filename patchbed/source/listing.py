"""One pass over a folder, to learn whether anything but the content of some files has changed."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from patchbed import process

RECENT_SECONDS = 2  # Two writes so close together may leave the same time on a file.


@dataclass(frozen=True)
class Listing:
    text: str  # Each row has a type, a stamp and a name.

    @classmethod
    def of(cls, folder: Path, *, without: Iterable[str]) -> "Listing":
        """`without` names folders at the top. If one cannot be read, the listing is empty."""
        now = time.time()
        pruned = (("-samefile", folder / name, "-prune", "-o") for name in without)
        command = [
            *("find", "-H", folder, *(word for words in pruned for word in words)),
            *("-type", "d", "-printf", r"d %i %P\0", "-o"),
            *("-newerct", f"@{now - RECENT_SECONDS}", "-printf", rf"%y {now} %P\0", "-o"),
            *("-printf", r"%y %i,%s,%C@ %P\0"),
        ]
        try:
            return cls(process.run(command))
        except process.CommandFailed:
            return cls("")

    def rewritten_since(self, earlier: "Listing") -> set[str] | None:
        """The files that may have changed. None if any other thing has, or has come or gone."""
        if not (self.text and earlier.text):
            return None
        now, then = ({*listing.text.split("\0")} for listing in (self, earlier))
        came, went = (
            {(kind, name) for kind, _, name in (row.split(" ", 2) for row in rows)}
            for rows in (now - then, then - now)
        )
        if came != went or any(kind != "f" for kind, _ in came):
            return None
        return {name for _, name in came}
