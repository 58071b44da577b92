"""The kernel's log, as the serial console shows it, and the reports of trouble in it."""

import re
from dataclasses import dataclass
from pathlib import Path

READY = "patchbed: ready"

PREFIX = r"(?:\[ *\d+\.\d+\](?:\[ *[CT]\d+\])? ?)"
HEADLINE = re.compile(
    # User space can leave half a line on the console, so a time stamp also starts a message.
    rf"(?:^|{PREFIX})("
    r"(?:WARNING|BUG|UBSAN|Oops|Internal error|watchdog: BUG): .*"
    r"|BUG \S+ \(.*\): .*"
    r"|kernel BUG at .*"
    r"|Kernel panic - .*"
    r"|Unable to handle kernel .*"
    r"|(?:general protection fault|divide error|invalid opcode|int3|stack segment)\b.*\[#\d+\].*"
    r"|(?:rcu: )?INFO: (?:task .* blocked|rcu\w* .*stalls?|trying to register non-static key).*"
    r"|Out of memory: Killed process .*"
    r"|kmemleak: \d+ new suspected memory leaks.*"
    r"|unregister_netdevice: waiting for .*"
    r")"
)
END = re.compile(rf"{PREFIX}?(---\[ end |patchbed: |={{60,}}$)")
MAX_REPORT_LINES = 100


@dataclass(frozen=True)
class Report:
    headline: str
    lines: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def reports(log: str) -> list[Report]:
    found: list[tuple[str, list[str]]] = []
    inside = False
    for line in log.splitlines():
        if inside:
            found[-1][1].append(line)
            inside = not END.match(line) and len(found[-1][1]) < MAX_REPORT_LINES
        elif headline := HEADLINE.search(line):
            found.append((headline[1], [line]))
            inside = True
    return [Report(headline, tuple(lines)) for headline, lines in found]


class Console:
    """A log file that QEMU is writing, and our place in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0

    def peek(self) -> str:
        """All that came after our place."""
        return _text(self._unread())

    def skip(self) -> None:
        """Move on to the end of what has come."""
        self.offset = self.path.stat().st_size

    def take(self, marker: str) -> str | None:
        """Move on to the end of a marker, if it has come, and return what we passed."""
        before, found, _ = self._unread().partition(marker.encode())
        if not found:
            return None
        self.offset += len(before + found)
        return _text(before + found)

    def _unread(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read()


def ending(log: str, lines: int = 40) -> str:
    """The end of a log, reaching back to its last report, or to the one that led to a panic."""
    every = log.splitlines()[-2 * MAX_REPORT_LINES :]
    start = max(0, len(every) - lines)
    found = reports("\n".join(every))
    causes = [report for report in found if not report.headline.startswith("Kernel panic")] or found
    if causes and (headline := causes[-1].lines[0]) not in every[start:]:
        start = every.index(headline)
    return "\n".join(every[start:])


def _text(raw: bytes) -> str:
    """Without carriage returns, or the escapes with which firmware resets a terminal."""
    return re.sub(r"\x1b(\[[\d;?]*)?\w|[\x00-\x08\x0b-\x1f]", "", raw.decode(errors="replace"))
