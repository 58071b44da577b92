"""A series' guest tests: they must pass with it, and show something only if they fail without."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import ALL_REPORTED, Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, Status, TestRow
from patchbed.reviews.testing import blame, passing, sorting
from patchbed.reviews.testing.chosen import DOUBTFUL, Meaning
from patchbed.runs import compare, comparison
from patchbed.runs.comparison import Change, Comparison, Row
from patchbed.runs.report import BOOT, Case, Outcome, Report

PASSING = Meaning.PROVES, Meaning.GUARDS, *DOUBTFUL


class Tests(Check[Submission]):
    name = "tests"
    scope = Scope.SERIES
    stage = Stage.GUEST_TESTS

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return next((chosen.why for chosen in plan.suites_of(self.name)), None)

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        if context.is_all_reported() and not context.plan.has_own_tests:
            yield Result.moot(ALL_REPORTED)
            return
        compared, boot_failed = self._compared(context), bool(context.failures("boot"))
        after = compared.after
        result = judge(compared, submission.series.name, boot_failed=boot_failed)
        suites = {chosen.check for chosen in context.plan.suites}
        others = (one for one in context.results if one.check in suites)
        for row in compared.rows:
            if result.ok and row.name == BOOT and row.change is Change.FLAKY:
                yield Result.warned("a boot had a problem, but not always", [sorting.finding(row)])
        if result.ok and not after.tests and any(one.passing or not one.ok for one in others):
            yield Result.moot("it has no guest test, but other tests have run")
            return
        passed = passing.of(self.name, after) if result.ok and after.passed_in_guest else None
        if result.status is Status.FAILED:
            result = yield from self._blamed(result, compared, context)
        outcomes = str(after) if after.tests else ""
        yield replace(result, tests=tuple(rows(compared)), passing=passed, outcomes=outcomes)

    def _blamed(
        self, failure: Result, compared: Comparison, context: Context
    ) -> Generator[Result, None, Result]:
        """Put what the series breaks on its first patch, and return the series' own result.

        A test that fails on the base too was meant to be mended, and no one patch fails to do that.
        """
        bad = [row for row in compared.rows if row.change.blames_series and row.name != BOOT]
        broken = [row for row in bad if row.change is not Change.NEW_FAILING]
        begun = blame.first_patches(context, self.name, compared, broken) if broken else {}
        for patch, own in begun.items():
            findings = (sorting.finding(row, patch) for row in own)
            yield replace(Result.failed(failure.reason, findings), patch=patch.number)
        failing = (row for row in _tests(compared) if _meaning(row) is Meaning.FAILS)
        if rest := [row for row in failing if row not in broken]:
            return replace(failure, findings=_findings(rest))
        return blame.pointing_to(begun) if begun else failure

    def _compared(self, context: Context) -> Comparison:
        kernel, suite, runner = context.booting_kernel(), context.suite(self.name), context.runner()
        context.progress.say("running the series' guest tests with it")
        after = runner.labelled("after").run(suite, kernel, journal=context.journal("after"))
        uncompared = comparison.compare([Report(kernel, suite.name, Case(BOOT))], [after])
        if not (after.tests or after.worst.outcome.bad):
            return uncompared
        try:
            base = context.base_kernel()
        except Unavailable:  # The check "base" has said so.
            return uncompared
        context.progress.say("running them without it")
        compared = comparison.compare([runner.labelled("before").run(suite, base)], [after])

        # A slow host may have caused a timeout, so one alone does not blame the series.
        if after.boot.outcome.bad and not context.failures("boot"):
            first = Report(kernel, None, after.boot)
            boots = compare.boots(runner.labelled("boot-again"), base, first).rows
            compared = compared.with_rows([*boots, *(r for r in compared.rows if r.name != BOOT)])
        if not (hung := [test.name for test in after.tests if test.outcome is Outcome.HUNG]):
            return compared
        runner = replace(runner.labelled("again"), budget=context.plan.budget)
        again = compare.against(runner, suite, base, after, only=hung).rows
        flaky = {row.name: row for row in again if row.change is Change.FLAKY and row.name in hung}
        return compared.with_rows(flaky.get(row.name, row) for row in compared.rows)


def rows(comparison: Comparison) -> list[TestRow]:
    return list(map(_test_row, _tests(comparison)))


def judge(comparison: Comparison, series: str, *, boot_failed: bool) -> Result:
    """With `boot_failed`, trouble at boot has failed the review already."""

    def having(*meanings: Meaning) -> list[Row]:
        return [row for row in _tests(comparison) if _meaning(row) in meanings]

    failed, skipped, doubtful = having(Meaning.FAILS), having(Meaning.SKIPPED), having(*DOUBTFUL)
    proofs = len(having(Meaning.PROVES))
    reason = f"{len(having(*PASSING))} passed, of which {proofs} fail without the series"
    reason += f"; {len(skipped)} skipped" if skipped else ""

    after = comparison.after
    if any(row.change is not Change.FLAKY for row in failed):
        return Result.failed(f"{len(failed)} failed; {reason}", _findings(failed + doubtful))
    for row in comparison.rows:  # No test failed, so this is the boot, or came after the last test.
        if row.change.blames_series and row.after and not (boot_failed and row.name == BOOT):
            evidence = [blame.finding(row.after, None)] if row.after.trouble else []
            return Result.failed(f"{row.name}: {row.reason}", evidence)
    if failed:
        findings = (Finding(f"{row.name}: {row.reason}; {row.counts}") for row in failed)
        return Result.not_run(f"{len(failed)} hung, but not always", findings, at_fault=None)
    if spoiled := having(Meaning.BASE_TROUBLE):
        reason = f"{len(spoiled)} met a kernel warning that the base has too; {reason}"
        return Result.not_run(reason, _findings(spoiled), at_fault=Culprit.BASE)
    if after.worst.outcome.lost:
        if flaky := next((row for row in comparison.rows if row.change is Change.FLAKY), None):
            return Result.not_run(f"{after.worst.reason}; {flaky.counts}", at_fault=None)
        reason = f"the base's guest is lost too: {after.worst.reason}"
        return Result.not_run(reason, at_fault=Culprit.BASE)
    if after.not_run:
        findings = (Finding(f"{test} was planned, and did not run") for test in after.not_run)
        return Result.not_run(reason, findings, at_fault=None)
    if not after.tests:
        reason = f"no test ran its code: none that can run is near it, or marked series({series!r})"
        return Result.warned(reason).for_reviewer()
    if not after.passed_in_guest:
        return Result.warned(f"no test passed in the guest; {reason}", _findings(skipped))
    remarks = [
        *_findings(doubtful + skipped),
        *(Finding(f"allowed: {one}") for one in after.allowed),
    ]
    return (
        Result.warned(reason, remarks) if doubtful or not proofs else Result.passed(reason, remarks)
    )


def _tests(comparison: Comparison) -> list[Row]:
    by_name = {row.name: row for row in comparison.rows}
    return [by_name[test.name] for test in comparison.after.tests]


def _meaning(row: Row) -> Meaning:
    before, after = row.before, row.after
    assert after
    if after.outcome.bad:
        same = after.outcome.trouble and not after.failed_itself and not row.change.blames_series
        return Meaning.BASE_TROUBLE if same and after.signatures else Meaning.FAILS
    if after.outcome is Outcome.SKIPPED:
        return Meaning.SKIPPED
    if not before or before.outcome is Outcome.SKIPPED:
        return Meaning.UNCOMPARED
    if before.outcome.bad:
        return Meaning.FALSE_GUARD if after.guard else Meaning.PROVES
    return Meaning.GUARDS if after.guard else Meaning.PASSES_ANYWAY


def _test_row(row: Row) -> TestRow:
    assert row.after
    file, _, test = row.name.partition("::")
    meaning = _meaning(row)
    return TestRow(
        name=f"{PurePosixPath(file).stem}::{test}",
        before=_word(row.before.outcome) if row.before else "not run",
        after=_word(row.after.outcome),
        guard=row.after.guard,
        meaning=meaning if meaning in PASSING else f"{meaning}: {row.reason}",
    )


def _findings(chosen: Iterable[Row]) -> tuple[Finding, ...]:
    return tuple(Finding(f"{test.name} {test.meaning}") for test in map(_test_row, chosen))


def _word(outcome: Outcome) -> str:
    return str(Outcome.FAILED if outcome.bad else outcome)


CHECK = Tests()
