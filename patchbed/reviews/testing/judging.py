"""Running a plan's tests on both kernels, and saying what the series has done to them."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from patchbed import steps
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.reviews import obstacles
from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import ALL_REPORTED, Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Result
from patchbed.reviews.testing import blame, equipping, passing, proof, sorting
from patchbed.reviews.testing.chosen import Chosen
from patchbed.reviews.testing.equipping import Equipment
from patchbed.reviews.testing.sorting import OldCopy, Sorted
from patchbed.reviews.testing.touched import Touched
from patchbed.runs import compare, comparison
from patchbed.runs.changed_code import ChangedCode
from patchbed.runs.comparison import Change, Comparison
from patchbed.runs.report import AFTER, BOOT, Case, Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.suites.selftests.suite import Selftests

OUTLAST = 3  # The base gets so many times as long as a test took with the series.
MOST_TRIES = 4  # of one suite, each with more options or packages than the last


class SuiteCheck(Check[Submission]):
    """A check for the plan's suites that have its name."""

    scope = Scope.SERIES
    stage = Stage.TESTS

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "; ".join(chosen.why for chosen in plan.suites_of(self.name)) or None

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        context.booting_kernel()
        for chosen in context.plan.suites_of(self.name):
            if chosen.budgeted and context.is_all_reported():
                yield Result.moot(ALL_REPORTED)
            else:
                yield from obstacles.attempt(functools.partial(_results, chosen, context))


def _results(chosen: Chosen, context: Context) -> Iterator[Result]:
    """Run the tests on the series' kernel until they lack nothing that can be had."""
    context.progress.say(f"running {chosen.label}")
    trial = _Trial(chosen, context)
    try:
        trial = trial.equipped(equipping.at_first(context, chosen))
        after = trial.first_run()
        for _ in range(MOST_TRIES - 1):
            more = equipping.after(context, chosen, trial.equipment, after)
            if not more or (better := trial.equipped(more)) is trial:
                break
            trial, after = better, better.first_run()
    except BuildFailed as failure:
        yield trial.unbuilt(failure)
    else:
        yield from trial.results(after)


@dataclass(frozen=True)
class _Trial:
    chosen: Chosen
    context: Context
    equipment: Equipment = equipping.NOTHING

    @functools.cached_property
    def base(self) -> Build:
        """With options, it is built in the series' object tree, which has compiled them already."""
        if not self.equipment.options:
            return self.context.base_kernel()
        tree = replace(self.context.submission.base, trust=self.patched.trust)
        self.context.progress.say("building the base, with the same options")
        return self.context.builder.build(self.patched.target.lenient(), tree)

    @functools.cached_property
    def patched(self) -> Build:
        return self.equipment.fitted(self.context, self.context.booting_kernel())

    @property
    def suite(self) -> Suite:
        return self.context.suite(self.chosen.label)

    @property
    def hurried(self) -> Suite:
        """Return the suite for a first run, in which no nearest test may take long."""
        suite, limit = self.suite, self.chosen.limit
        if limit and isinstance(suite, Selftests):
            return suite.in_a_hurry(limit, firm=sorting.FEWEST_RUN)
        return suite

    @functools.cached_property
    def runner(self) -> Runner:
        """No budget cuts its runs short."""
        return self.equipment.for_guests(self.context.runner().labelled(self.chosen.label))

    def equipped(self, equipment: Equipment) -> "_Trial":
        """Return a trial with more, or this one if the kernel does not build so."""
        if more := [one for one in equipment.options if one not in self.equipment.options]:
            self.context.progress.say(f"adding {', '.join(more)}, for {self.chosen.label}")
        better = replace(self, equipment=equipment)
        try:
            _ = better.patched
        except BuildFailed as failure:
            self.context.progress.say(f"the tests go without, as {failure.summary}")
            return self
        return better

    def first_run(self) -> Report:
        budget = self.context.plan.budget if self.chosen.budgeted else math.inf
        journal = self.context.journal(f"{self.chosen.label}-{steps.key(self.equipment)}")
        runner = replace(self.runner, budget=budget)
        return runner.run(self.hurried, self.patched, strict=False, journal=journal)

    def results(self, after: Report) -> Iterator[Result]:
        chosen, budget = self.chosen, self.context.plan.budget
        compared, slow = self._compared(after)
        after = compared.after
        if chosen.budgeted and self.equipment.options and compared.before.boot.outcome.lost:
            yield Result.warned(
                f"{chosen.why}: with the options that they need, the base does not boot"
            )
            return
        if self.context.failures("boot"):  # That trouble has been reported.
            compared = compared.with_rows(row for row in compared.rows if row.name != BOOT)
        found = sorting.sort(chosen, compared, self._old_copy(compared))
        found.remarks += (f"{test} takes too long on this kernel" for test in slow)
        result = found.result(chosen, compared, budget).having_read(
            chosen.files_read(self.suite, after)
        )
        if not (chosen.own or after.tests or slow or result.findings or found.failed):
            yield Result.moot("what is near the series turned out to be no test, or its own")
            return
        if found.failed:
            yield from self._blamed(found, compared, result)
            return
        passed = passing.of(chosen.label, after, self.equipment.options)
        result = replace(result, passing=passed, outcomes=sorting.outcomes(chosen, compared))
        yield self._with_proof(result, after) if chosen.own and result.passing else result

    def unbuilt(self, failure: BuildFailed) -> Result:
        chosen, findings = self.chosen, [diagnostics.first_error(failure.error)]
        if diagnostics.BROKEN_TOOL.search(failure.error):
            return Result.not_run(f"a build tool failed on {chosen.label}", findings)
        base = self.context.base_kernel()
        try:
            suite = chosen.suite(self.context.builder, lambda: base, base)
            if tests := suite.tests(base):
                suite.prepare(base, tests)
        except BuildFailed:
            reason = f"{chosen.label} does not build, but neither does the base's"
            if chosen.budgeted:
                return Result.warned(reason, findings)
            return Result.not_run(reason, findings, at_fault=Culprit.BASE)
        return Result.failed(f"{chosen.label} does not build", findings)

    def _compared(self, after: Report) -> tuple[Comparison, list[str]]:
        """Also return the tests that were ended at their limit, and are left out for that.

        One counts as hung only if the base is much quicker, and no other test blames the series.
        """

        def without(names: list[str]) -> Report:
            tests = tuple(test for test in after.tests if test.name not in names)
            return replace(after, tests=tests, left_out=(*after.left_out, *names))

        ended = (test for test in after.tests if test.outcome is Outcome.HUNG and not test.trouble)
        late = [test.name for test in ended if self.chosen.limit]
        compared = self._against_base(without(late))
        if not late or compared.blames_series:
            return compared, late
        timed = self.runner.labelled("base-timed").run(self.hurried, self.base, only=late)
        quick = {test.name for test in timed.tests if test.seconds <= self.chosen.limit / 2}
        slow = [name for name in late if name not in quick]
        return self._against_base(without(slow)) if quick else compared, slow

    def _against_base(self, after: Report) -> Comparison:
        only = self.chosen.to_compare(after)
        if only is None and after.left_out:
            only = [test.name for test in after.tests]
        if only == [] and not (after.boot.outcome.bad or after.after.outcome.bad):
            return comparison.compare([after], [after])
        runner = replace(self.runner, budget=self.context.plan.budget)
        try:
            if reported := self._by_reports(after):
                return reported
            return compare.against(runner, self._to_compare(after), self.base, after, only=only)
        except BuildFailed:
            if after.worst.outcome.bad:
                reason = (
                    f"{after}, and the base's {self.chosen.label} does not build to be compared"
                )
                raise Unavailable(reason, at_fault=Culprit.BASE) from None
            return comparison.compare([Report(after.kernel, after.suite, Case(BOOT))], [after])

    def _to_compare(self, after: Report) -> Suite:
        """Return the suite with time enough for the base to show that it does better."""
        suite, limit = self.suite, self.chosen.limit
        if not (limit and isinstance(suite, Selftests)):
            return suite
        ended = (test.seconds for test in after.tests if test.outcome is not Outcome.HUNG)
        seconds = max(limit, math.ceil(OUTLAST * max(ended, default=0)))
        return suite.outlasting(self.base, after.tests, seconds)

    def _by_reports(self, after: Report) -> Comparison | None:
        """Compare with one run of the base, if all that failed has a report of changed code."""
        code = ChangedCode.between(self.base, after.kernel)
        failed = [test for test in after.tests if test.outcome.bad]
        if not (
            code and failed and all(t.signatures and code.is_named_in(t.trouble) for t in failed)
        ):
            return None
        only = [test.name for test in failed]
        before = self.runner.labelled("base-once").run(self.suite, self.base, only=only)
        compared = comparison.compare([before], [after])
        rows = [row for row in compared.rows if any(symptom.is_report for symptom in row.worse)]
        is_certain = {row.test for row in rows if row.before} == {*only}
        if len(self.context.submission.patches) > 1:  # A case beside it may be another's fault.
            is_certain &= all(row in rows for row in compared.rows if row.blames_series)
        return compared.with_rows(rows) if is_certain else None

    def _old_copy(self, compared: Comparison) -> OldCopy | None:
        """Run the base's copy of the tests on the series' kernel, if the series has changed any."""
        before, runner = compared.before, replace(self.runner, budget=self.context.plan.budget)
        tests = [test.name for test in before.tests]
        if not tests or before.kernel == compared.after.kernel or not self.chosen.needs_old_copy():
            return None
        try:
            if not (old := self.suite.old_tests(self.context.builder, self.base, self.patched)):
                return None
            if old.kernel.tree.id == self.base.tree.id:  # The series changes nothing but tests.
                return OldCopy(comparison.compare([before], [before]).rows)
            self.context.progress.say(f"running {compare.OLD_COPY} of them on the series' kernel")
            report = self.runner.labelled("old-tests").run(self.suite, old.kernel, only=tests)
        except BuildFailed as failure:
            return OldCopy(obstacle=f"does not build now: {diagnostics.first_error(failure.error)}")
        if report.not_run or report.boot.outcome.lost:
            return OldCopy(obstacle=f"did not run to the end: {report.worst.reason}")
        rows = [row for row in comparison.compare([before], [report]).rows if row.name != BOOT]
        known = {row.name for row in compared.rows if row.change is Change.BROKEN}
        if doubtful := {row.test for row in rows if row.blames_series and row.name not in known}:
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
        begun = blame.first_patches(
            self.context, self.chosen.label, compared, found.failed, self.equipment
        )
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
