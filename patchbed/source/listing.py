"""One pass over a folder, to learn whether anything but the content of some files has changed."""

import functools
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from patchbed import process

RECENT_SECONDS = 2  # Two writes so close together may leave the same time on a file.
HALF = "./drivers"  # It has nearly half of a kernel's files, so a second process takes it.


@dataclass(frozen=True)
class Listing:
    text: str  # Each row has a type, a stamp and a name. A folder has a second, with its time.

    @classmethod
    def of(cls, folder: Path, *, without: Iterable[str]) -> "Listing":
        """`without` names folders at the top. If one cannot be read, the listing is empty."""
        now = time.time()
        pruned = (("-samefile", f"./{name}", "-prune", "-o") for name in without)
        tests = [
            *(word for words in pruned for word in words),
            *("-type", "d", "-printf", r"d %i %P\0t %C@ %P\0", "-o"),
            *("-newerct", f"@{now - RECENT_SECONDS}", "-printf", rf"%y {now} %P\0", "-o"),
            *("-printf", r"%y %i,%s,%C@ %P\0"),
        ]

        def find(*left_out: str) -> str:
            return process.run(["find", ".", *left_out, "-prune", "-o", *tests], cwd=folder)

        try:
            with ThreadPoolExecutor(1) as pool:
                others = "-path", "./*", "!", "-path", HALF, "!", "-path", f"{HALF}/*"
                half = pool.submit(find, *others)
                return cls(find("-path", f"{HALF}/*") + half.result())
        except process.CommandFailed:
            return cls("")

    def rewritten_since(self, earlier: "Listing") -> set[str] | None:
        """The files that may have changed. None if any other thing has, or has come or gone."""
        came, went = self._rows_not_in(earlier), earlier._rows_not_in(self)
        if not (self.text and earlier.text) or came != went:
            return None
        only_files = all(kind in "ft" for kind, _ in came)
        return {name for kind, name in came if kind == "f"} if only_files else None

    def has_the_folders_of(self, earlier: "Listing") -> bool:
        """Whether no name has come or gone between the two, not even for a moment."""
        return bool(self.text) and not any(kind == "t" for kind, _ in self._rows_not_in(earlier))

    def _rows_not_in(self, other: "Listing") -> set[tuple[str, str]]:
        rows = (row.split(" ", 2) for row in self._rows - other._rows)
        return {(kind, name) for kind, _, name in rows}

    @functools.cached_property
    def _rows(self) -> set[str]:
        return {*self.text.split("\0")} - {""}
