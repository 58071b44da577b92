"""Running a plan's tests on both kernels, and saying what the series has done to them."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.reviews import obstacles
from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Result
from patchbed.reviews.testing import blame, passing, proof, sorting
from patchbed.reviews.testing.chosen import Chosen
from patchbed.reviews.testing.sorting import OldCopy, Sorted
from patchbed.reviews.testing.touched import Touched
from patchbed.runs import compare, comparison
from patchbed.runs.comparison import Comparison
from patchbed.runs.report import AFTER, BOOT, Case, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite


class SuiteCheck(Check[Submission]):
    """A check for the plan's suites that have its name."""

    scope = Scope.SERIES
    stage = Stage.TESTS

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "; ".join(chosen.why for chosen in plan.suites_of(self.name)) or None

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        context.booting_kernel()
        context.base_kernel()
        for chosen in context.plan.suites_of(self.name):
            yield from obstacles.attempt(_Trial(chosen, context).results)


@dataclass(frozen=True)
class _Trial:
    chosen: Chosen
    context: Context

    @property
    def base(self) -> Build:
        return self.context.base_kernel()

    @property
    def patched(self) -> Build:
        return self.context.booting_kernel()

    @property
    def suite(self) -> Suite:
        return self.context.suite(self.chosen.label)

    @functools.cached_property
    def runner(self) -> Runner:
        """No budget cuts its runs short."""
        return self.context.runner().labelled(self.chosen.label)

    def results(self) -> Iterator[Result]:
        chosen, budget = self.chosen, self.context.plan.budget
        self.context.progress.say(f"running {chosen.label}")
        try:
            first = replace(self.runner, budget=budget if chosen.budgeted else math.inf)
            journal = self.context.journal(chosen.label)
            after = first.run(self.suite, self.patched, strict=False, journal=journal)
        except BuildFailed as failure:
            yield self._unbuilt(failure)
            return

        compared = self._against_base(after)
        if self.context.failures("boot"):  # That trouble has been reported.
            compared = compared.with_rows(row for row in compared.rows if row.name != BOOT)
        found = sorting.sort(chosen, compared, self._old_copy(compared))
        result = found.result(chosen, compared, budget).having_read(
            chosen.files_read(self.suite, after)
        )
        if not (chosen.own or after.tests or result.findings or found.failed):
            yield Result.moot("what is near the series turned out to be no test, or its own")
            return
        if found.failed:
            yield from self._blamed(found, compared, result)
            return
        result = replace(result, passing=passing.of(chosen.label, after))
        yield self._with_proof(result, after) if chosen.own and result.passing else result

    def _unbuilt(self, failure: BuildFailed) -> Result:
        chosen, base, findings = self.chosen, self.base, [diagnostics.first_error(failure.error)]
        if diagnostics.BROKEN_TOOL.search(failure.error):
            return Result.not_run(f"a build tool failed on {chosen.label}", findings)
        try:
            suite = chosen.suite(self.context.builder, lambda: base, base)
            if tests := suite.tests(base):
                suite.prepare(base, tests)
        except BuildFailed:
            reason = f"{chosen.label} does not build, but neither does the base's"
            return Result.not_run(reason, findings, at_fault=Culprit.BASE)
        return Result.failed(f"{chosen.label} does not build", findings)

    def _against_base(self, after: Report) -> Comparison:
        runner = replace(self.runner, budget=self.context.plan.budget)
        try:
            return compare.against(runner, self.suite, self.base, after)
        except BuildFailed:
            if after.worst.outcome.bad:
                reason = (
                    f"{after}, and the base's {self.chosen.label} does not build to be compared"
                )
                raise Unavailable(reason, at_fault=Culprit.BASE) from None
            return comparison.compare([Report(self.base, after.suite, Case(BOOT))], [after])

    def _old_copy(self, compared: Comparison) -> OldCopy | None:
        """Run the base's copy of the tests on the series' kernel, if the series has changed any."""
        before, runner = compared.before, replace(self.runner, budget=self.context.plan.budget)
        if not (tests := [test.name for test in before.tests]):
            return None
        try:
            if not (old := self.suite.old_tests(self.context.builder, self.base, self.patched)):
                return None
            self.context.progress.say(f"running {compare.OLD_COPY} of them on the series' kernel")
            report = self.runner.labelled("old-tests").run(self.suite, old.kernel, only=tests)
        except BuildFailed as failure:
            return OldCopy(obstacle=f"does not build now: {diagnostics.first_error(failure.error)}")
        if report.not_run or report.boot.outcome.lost:
            return OldCopy(obstacle=f"did not run to the end: {report.worst.reason}")
        rows = [row for row in comparison.compare([before], [report]).rows if row.name != BOOT]
        if doubtful := {row.test for row in rows if row.blames_series}:
            only = [test for test in tests if test in doubtful or AFTER in doubtful]
            rerun = runner.labelled("old-tests-again")
            counted = compare.against(rerun, self.suite, self.base, report, only=only).rows
            rows = [
                *(row for row in rows if row.test not in doubtful),
                *(row for row in counted if row.test in doubtful),
            ]
        return OldCopy([row for row in rows if row.before])

    def _blamed(self, found: Sorted, compared: Comparison, rest: Result) -> Iterator[Result]:
        """Put each failure on the patch that it begins with. `rest` has all other findings."""
        begun = blame.first_patches(self.context, self.chosen.label, compared, found.failed)
        for patch, rows in begun.items():
            findings = dict.fromkeys(sorting.finding(row, patch) for row in rows)
            reason = f"{self.chosen.why}: {compared.after}"
            yield replace(Result.failed(reason, findings), patch=patch.number)
        yield blame.pointing_to(begun).having_read(rest.read)
        if rest.findings:
            yield rest

    def _with_proof(self, result: Result, after: Report) -> Result:
        """Run the series' own tests without its other changes."""
        own, without = self.chosen.own_tests(after), None
        changes_kernel = Touched.by(self.context.submission.whole).code
        if not (own and changes_kernel and self.context.plan.changing_code):
            rows = (proof.row(name, cases, after) for name, cases in own.items())
            return replace(result, tests=tuple(rows))
        tests = compare.tests_with({case.name for cases in own.values() for case in cases}, after)
        with contextlib.suppress(BuildFailed):
            kernel = self.chosen.without_change(self.context.builder, self.base, self.patched)
            without = self.runner.labelled("without").run(self.suite, kernel, only=tests)
        return proof.added_to(result, [proof.row(name, one, without) for name, one in own.items()])
