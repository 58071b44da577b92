"""A report and a comparison as text for a terminal."""

from patchbed.guest import kernel_log
from patchbed.runs.comparison import Change, Comparison, Row
from patchbed.runs.report import Case

LOG_LINES = 12  # of a test that failed. junit.xml has them all.


def case(test: Case) -> str:
    """A line for each of its subtests, with the evidence against those that failed."""
    lines = []
    for leaf in test.leaves:
        lines.append(f"{leaf.outcome:8} {_with_reason(leaf.name, leaf.reason)}")
        if leaf.outcome.bad:
            log = [line for line in leaf.log.splitlines() if ":PASS:" not in line][-LOG_LINES:]
            reports = kernel_log.without_repeats(leaf.trouble).splitlines()
            lines += (f"{'':8} | {line}" for line in log + reports)
    return "\n".join(lines)


def trouble(test: Case) -> str:
    """What the kernel said, as it said it, with any error that it may have caused."""
    heading = "the guest was lost" if test.outcome.lost else "the kernel reported a problem"
    return f"{test.name}: {heading}:\n{test.log}{kernel_log.without_repeats(test.trouble)}"


def allowed(headline: str) -> str:
    return f"allowed kernel report: {headline}"


def changes(comparison: Comparison) -> list[str]:
    rows = (row for row in comparison.rows if row.change != Change.SAME)
    return [f"{row.change:20}  {_with_reason(row.name, row.reason)}{_note(row)}" for row in rows]


def _note(row: Row) -> str:
    note = "the base's copy still passes" if row.excused else row.counts
    return f" ({note})" if note else ""


def _with_reason(name: str, reason: str) -> str:
    return f"{name}: {reason}" if reason else name
