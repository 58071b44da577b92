"""Find the reports of trouble in the kernel's log."""

import re
from dataclasses import dataclass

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
class KernelReport:
    headline: str
    lines: tuple[str, ...]
    taints: str

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @property
    def text(self) -> str:
        return "\n".join(re.sub(f"^{PREFIX}", "", line) for line in self.lines)

    @property
    def is_panic(self) -> bool:
        return self.headline.startswith("Kernel panic")

    @property
    def signature(self) -> str:
        return re.sub(r"0x[0-9a-f]+|\d+", "N", self.headline)


def scan(log: str) -> list[KernelReport]:
    found: list[tuple[str, list[str]]] = []
    inside = False
    for line in log.splitlines():
        if inside:
            found[-1][1].append(line)
            inside = not END.match(line) and len(found[-1][1]) < MAX_REPORT_LINES
        elif headline := HEADLINE.search(line):
            found.append((headline[1], [line]))
            inside = True
    return [KernelReport(headline, tuple(lines), "BDLW") for headline, lines in found]


def ending(log: str, lines: int = 40) -> str:
    """The end of a log, reaching back to its last report, or to the one that led to a panic."""
    every = log.splitlines()[-2 * MAX_REPORT_LINES :]
    start = max(0, len(every) - lines)
    found = scan("\n".join(every))
    causes = [report for report in found if not report.headline.startswith("Kernel panic")] or found
    if causes and (headline := causes[-1].lines[0]) not in every[start:]:
        start = every.index(headline)
    return "\n".join(every[start:])
