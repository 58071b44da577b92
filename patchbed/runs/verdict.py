"""From a report to an exit status. Every task that runs a guest ends through here."""

from dataclasses import dataclass

from patchbed.errors import CheckFailed, GuestLost, HostError
from patchbed.runs.comparison import Comparison
from patchbed.runs.report import Case, Outcome, Report

STATUSES = {
    Outcome.UNBUILT: HostError.status,
    Outcome.FAILED: CheckFailed.status,
    Outcome.KERNEL_REPORT: CheckFailed.status,
    Outcome.HUNG: GuestLost.status,
    Outcome.CRASHED: GuestLost.status,
}


@dataclass(frozen=True)
class Verdict:
    status: int
    summary: str  # one line

    @property
    def ok(self) -> bool:
        return self.status == 0


def of(report: Report) -> Verdict:
    worst = report.worst
    if worst.outcome.bad:
        result = of_case(worst)
        if len(report.leaves) == 1 and worst.outcome.trouble:
            return result
        summary = f"{report}. {result.summary}" if worst.outcome.trouble else str(report)
        return Verdict(result.status, summary)
    if gap := _why_no_success(report):
        return Verdict(CheckFailed.status, gap)
    log = "has only allowed reports" if report.allowed else "is clean"
    return Verdict(0, f"{report if report.suite else 'it boots'}, and the kernel log {log}")


def of_case(bad: Case) -> Verdict:
    """A command's own status is passed on, unless the kernel had worse news."""
    own = bad.exit_status if bad.outcome is Outcome.FAILED else 0
    return Verdict(own or STATUSES[bad.outcome], f"{bad.name}: {bad.reason}")


def of_comparison(comparison: Comparison) -> Verdict:
    """What fails in the same way without the series does not count against it."""
    after = comparison.after
    if after.boot.outcome.lost:
        return of(after)
    if comparison.blames_series:
        return Verdict(CheckFailed.status, str(comparison))
    if gap := _why_no_success(after):
        return Verdict(CheckFailed.status, gap)
    return Verdict(0, str(comparison))


def _why_no_success(report: Report) -> str | None:
    if report.passed_in_guest or not report.suite:
        return None
    if not report.tests:
        return "no test ran, which is not a success"
    where = " in the guest" if report.counts["passed"] else ""
    return f"no test passed{where}, which is not a success: {report}"
