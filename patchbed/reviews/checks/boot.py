"""Whether the series, and each patch on the way to it, boots as well as the base does."""

import bisect
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from patchbed.guest import checkers
from patchbed.kbuild.kernel import Build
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
from patchbed.runs.results import CONSOLE
from patchbed.suites.command import Command


class Boot(Check[Submission]):
    name = "boot"
    scope = Scope.SERIES
    stage = Stage.BOOT

    def why(self, submission: Submission, plan: Plan) -> str | None:
        reason = "the series must boot, and so must each patch that changes the kernel"
        return reason if plan.builds else None

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        last, culprit, previous = submission.patches[-1], None, None
        patches = [
            one
            for one in context.building()
            if one is not last and one.number in context.plan.building
        ]
        for patch in [*patches, last]:
            after = context.boot(patch)
            compared = _compared(context, patch)
            is_worse = bool(compared and compared.blames_series)
            if is_worse and not (culprit and _is_like(previous, after)):
                culprit, findings = patch, [blame.finding(after.boot, patch)]
                yield replace(Result.failed(after.boot.reason, findings), patch=patch.number)
            culprit, previous = culprit if is_worse else None, after

        result = _judge(after, compared, culprit)
        booted = {"name": str(after.kernel), "image": str(after.kernel.image)}
        booted["checkers"] = ",".join(checkers.of(after.kernel))
        booted["config"] = context.keep(
            "config", after.kernel.dot_config.read_text(errors="replace")
        )
        yield replace(result, kernel=booted | {"log": f"boot/{CONSOLE}"})
        if context.modules() and (result.ok or not after.boot.outcome.lost):
            yield from _unloaded_modules(context, [*patches, last])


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
        if boot.outcome.lost and flaky.bad_runs == flaky.runs:
            return Result.not_run(reason, findings, at_fault=None)
        return Result.warned(reason, findings)
    if boot.outcome.lost:
        reason = f"the base does not boot either: {compared.before.boot.reason}"
        return Result.not_run(reason, at_fault=Culprit.BASE)
    return Result.warned(f"{boot.reason}, as it does on the base", findings)


def _unloaded_modules(context: Context, patches: Sequence[Patch]) -> Iterator[Result]:
    """Many a driver refuses to load without its hardware, so only a new refusal fails."""

    @functools.cache
    def loaded(patch: Patch | None) -> set[str]:
        kernel = context.kernel(patch) if patch else context.base_kernel()
        return _loaded(context, kernel, f"modules-{patch.number if patch else 'base'}")

    def first_without(name: str) -> Patch:
        return patches[bisect.bisect_left(patches, True, key=lambda one: name not in loaded(one))]

    unloaded = [name for name in context.modules() if name not in loaded(patches[-1])]
    lost = {name: first_without(name) for name in unloaded if name in loaded(None)}
    for name, patch in lost.items():
        failure = Result.failed(f"the module {name} loads on the base, but not from this patch on")
        yield replace(failure, patch=patch.number)
    if others := [name for name in unloaded if name not in lost]:
        findings = (Finding(f"{name} does not load, so none of its code ran") for name in others)
        yield Result.warned(f"{counted(len(others), 'module')} did not load", findings)


def _loaded(context: Context, kernel: Build, label: str) -> set[str]:
    listing = context.runner().labelled(label).run(Command("cat /proc/modules"), kernel)
    if not listing.tests or listing.tests[0].failed_itself or listing.worst.outcome.lost:
        reason = f"the modules of {kernel} cannot be listed: {listing.worst.reason}"
        raise Unavailable(reason, at_fault=None)
    return {line.partition(" ")[0] for line in listing.tests[0].log.split("\n")}


CHECK = Boot()
