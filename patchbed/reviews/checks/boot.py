"""Whether the series, and each patch on the way to it, boots as well as the base does."""

from collections.abc import Iterator
from dataclasses import replace

from patchbed.reviews import kinds
from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch, Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.reviews.testing import blame
from patchbed.runs import compare, comparison
from patchbed.runs.comparison import Change, Comparison
from patchbed.runs.report import Report
from patchbed.suites.command import Command


class Boot(Check[Submission]):
    name = "boot"
    scope = Scope.SERIES
    stage = Stage.BOOT

    def why(self, submission: Submission, plan: Plan) -> str:
        return "the series must boot, and so must each patch that changes the kernel"

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        last, culprit, previous = submission.patches[-1], None, None
        patches = [one for one in context.building() if one is not last and _changes_kernel(one)]
        for patch in [*patches, last]:
            after = context.boot(patch)
            compared = _compared(context, patch)
            is_worse = bool(compared and compared.blames_series)
            if is_worse and not (culprit and _is_like(previous, after)):
                culprit, findings = patch, [blame.finding(after.boot, patch)]
                yield replace(Result.failed(after.boot.reason, findings), patch=patch.number)
            culprit, previous = culprit if is_worse else None, after

        result = _judge(after, compared, culprit)
        yield replace(result, kernel={"name": str(after.kernel), "image": str(after.kernel.image)})
        if context.modules() and not after.boot.outcome.lost:
            yield from _unloaded_modules(context, after)


def _changes_kernel(patch: Patch) -> bool:
    names = (change.path or change.old_path for change in patch.changes)
    built = (name for name in names if not name.startswith(("Documentation/", "tools/")))
    return any("build" in kinds.readers(patch, name) for name in built)


def _compared(context: Context, patch: Patch) -> Comparison | None:
    """Boot the base only to see whether it has a patch's trouble too."""
    if not (after := context.boot(patch)).boot.outcome.bad:
        return None
    try:
        base = context.base_kernel()
    except Unavailable as error:
        reason = f"{after.boot.reason}, and there is no base to compare that with"
        findings = [blame.finding(after.boot, patch)]
        raise Unavailable(reason, findings, at_fault=error.result.at_fault) from None
    return compare.boots(context.runner().labelled(f"boot-{patch.number}-compared"), base, after)


def _is_like(earlier: Report | None, later: Report) -> bool:
    return bool(earlier and not comparison.compare([earlier], [later]).blames_series)


def _judge(after: Report, compared: Comparison | None, culprit: Patch | None) -> Result:
    boot = after.boot
    if not compared:
        allowed = [Finding(f"allowed: {headline}") for headline in after.allowed]
        reason = "it boots, with only allowed reports" if allowed else "it boots with a clean log"
        return Result.passed(reason, allowed)
    if culprit:
        return blame.pointing_to([culprit])
    findings = [Finding(boot.trouble)] if boot.trouble else []
    if flaky := next((row for row in compared.rows if row.change is Change.FLAKY), None):
        reason = f"{boot.reason}, but not in every boot: {flaky.counts}"
        if boot.outcome.lost:
            return Result.not_run(reason, findings, at_fault=None)
        return Result.warned(reason, findings)
    if boot.outcome.lost:
        reason = f"the base does not boot either: {compared.before.boot.reason}"
        return Result.not_run(reason, at_fault=Culprit.BASE)
    return Result.warned(f"{boot.reason}, as it does on the base", findings)


def _unloaded_modules(context: Context, after: Report) -> Iterator[Result]:
    """Many a driver refuses to load without its hardware, so only a new refusal fails."""

    def absent(report_label: str, of_base: bool) -> set[str]:
        kernel = context.base_kernel() if of_base else after.kernel
        listing = context.runner().labelled(report_label).run(Command("cat /proc/modules"), kernel)
        loaded = {line.partition(" ")[0] for test in listing.tests for line in test.log.split("\n")}
        return {*context.modules()} - loaded

    if not (unloaded := absent("modules", of_base=False)):
        return
    if lost := unloaded - absent("modules-base", of_base=True):
        findings = (Finding(f"{name} loads on the base, but not with the series") for name in lost)
        yield Result.failed(f"{counted(len(lost), 'module')} no longer loaded", findings)
    if others := sorted(unloaded - lost):
        findings = (Finding(f"{name} does not load, so none of its code ran") for name in others)
        yield Result.warned(f"{counted(len(others), 'module')} did not load", findings)


CHECK = Boot()
