"""Whether the series boots as well as its base does."""

from patchbed.kbuild.kernel import Build
from patchbed.run import comparison
from patchbed.run.report import Case, Report
from patchbed.run.runner import Runner
from patchbed.workflows.review.blame import Blame
from patchbed.workflows.review.model import Check, Culprit, Finding, Status

NAME = "boot"


def check(runner: Runner, base: Build | None, patched: Build, blame: Blame) -> tuple[Check, Report]:
    """The base is booted only to see whether it has the series' trouble too."""
    after = runner.labelled("boot").boot(patched)
    if not after.boot.outcome.bad:
        allowed = tuple(Finding(f"allowed: {headline}") for headline in after.allowed)
        reason = "it boots, with only allowed reports" if allowed else "it boots with a clean log"
        return Check(NAME, Status.PASSED, reason, allowed), after

    reason, findings = after.boot.reason, evidence(after.boot)
    if not base:
        reason = f"{reason}, and there is no base to compare that with"
        return Check(NAME, Status.NOT_RUN, reason, findings, Culprit.BASE), after
    before = runner.labelled("boot-base").boot(base)
    if (compared := comparison.compare([before], [after])).blames_series:
        blame.assign(NAME, compared, runner.labelled("boot-earlier").boot)
        return Check(NAME, Status.FAILED, reason, findings, Culprit.SERIES), after
    if after.boot.outcome.lost:
        reason = f"the base does not boot either: {before.boot.reason}"
        return Check(NAME, Status.NOT_RUN, reason, at_fault=Culprit.BASE), after
    return Check(NAME, Status.WARNED, f"{reason}, as it does on the base", findings), after


def evidence(case: Case) -> tuple[Finding, ...]:
    return (Finding(case.trouble),) if case.trouble else ()
