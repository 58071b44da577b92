"""The checks of a review that need a guest: the boot, the tests, and how good those tests are."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchbed.errors import Error, GuestLost
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.run import comparison
from patchbed.run.report import BOOT, Case, Report
from patchbed.run.runner import Runner
from patchbed.run.suite import Suite
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.workflows import compare
from patchbed.workflows.review import booting, chosen, coverage, diagnostics, mutation, proof
from patchbed.workflows.review.blame import Blame
from patchbed.workflows.review.chosen import Chosen
from patchbed.workflows.review.model import Check, Culprit, Finding, Review, Status
from patchbed.workflows.review.passing import Passing
from patchbed.workflows.review.step import Step, added_lines
from patchbed.workflows.review.touched import Touched


class _Unchecked(Exception):
    """A check could not be run. The review says why."""


@dataclass(frozen=True)
class GuestChecks:
    review: Review  # Each check is added to it.
    steps: Sequence[Step]
    builder: Builder
    target: Target
    runner: Runner
    blame: Blame
    guest_tests: GuestTests  # the series' own
    tree_tests: Sequence[Chosen]
    base: Build | None  # None if it does not build
    budget: int  # seconds
    mutate: bool
    _passing: list[Passing] = field(default_factory=list)

    @functools.cached_property
    def _touched(self) -> Touched:
        return Touched.by(self.steps)

    def run(self) -> None:
        with contextlib.suppress(_Unchecked):
            with self._guarded(booting.NAME):
                kernel = self.builder.build(self.target, self.steps[-1].after)
                self.builder.progress.say("booting the series")
                check, booted = booting.check(self.runner, self.base, kernel, self.blame)
            self.review.add(check)
            if booted.boot.outcome.lost:
                self._not_run(proof.NAME, "the kernel does not boot", check.at_fault)
                return
            boot_failed = check.status == Status.FAILED
            for tests in self.tree_tests:
                with contextlib.suppress(_Unchecked), self._guarded(tests.check):
                    self._run_tree_tests(tests, kernel, boot_failed=boot_failed)
            self._run_guest_tests(kernel, boot_failed=boot_failed)
            if self._passing and not any(c.status is Status.FAILED for c in self.review.checks):
                self._examine_tests()

    def _run_tree_tests(self, tests: Chosen, kernel: Build, *, boot_failed: bool) -> None:
        if not (base := self.base):
            self._not_run(tests.check, "the base does not build", Culprit.BASE)
            return
        self.builder.progress.say(f"running {tests.label}")
        runner = self.runner.labelled(tests.label)
        try:
            if isinstance(suite := tests.suite(self.builder, kernel), Check):
                self.review.add(suite)
                return
            budget = self.budget if tests.budgeted else math.inf
            after = replace(runner, budget=budget).run(suite, kernel)
        except BuildFailed as failure:
            self.review.add(self._unbuilt(tests, base, failure))
            return

        try:
            compared = compare.against(runner, suite, base, after)
        except BuildFailed:
            reason = f"{after}, and the base's {tests.label} does not build to be compared"
            self._not_run(tests.check, reason, Culprit.BASE)
            return
        check = chosen.judge(tests, compared, self.budget, boot_failed=boot_failed)
        if check.status is Status.FAILED:
            rows = tuple(row for row in compared.rows if row.name != BOOT)
            again = compare.tests_with({r.name for r in rows if r.change.blames_series}, after)
            self.blame.assign(
                tests.check,
                replace(compared, rows=rows),
                lambda other: runner.labelled("earlier").run(suite, other, only=again),
            )
        elif passing := Passing.of(suite, after):
            self._passing.append(passing)
            if tests.own and self._touched.code:
                check = self._prove(check, tests, suite, after, runner.labelled("without"))
        self.review.add(check)

    def _unbuilt(self, tests: Chosen, base: Build, failure: BuildFailed) -> Check:
        findings = (diagnostics.first_error(failure.error),)
        try:
            if isinstance(suite := tests.suite(self.builder, base), Suite):
                suite.prepare(base, suite.tests(base))
        except BuildFailed:
            reason = f"{tests.label} does not build, but neither does the base's"
            if not tests.own:
                return Check(tests.check, Status.WARNED, reason)
            return Check(tests.check, Status.NOT_RUN, reason, findings, Culprit.BASE)
        reason = f"{tests.label} does not build"
        return Check(tests.check, Status.FAILED, reason, findings, Culprit.SERIES)

    def _prove(
        self, check: Check, tests: Chosen, suite: Suite, after: Report, runner: Runner
    ) -> Check:
        """Run the series' own tests without its other changes."""
        assert self.base and isinstance(after.kernel, Build)
        own, without = tests.own_tests(after), None
        names = compare.tests_with({case.name for cases in own.values() for case in cases}, after)
        with contextlib.suppress(BuildFailed):
            kernel = tests.without_change(self.builder, self.base, after.kernel)
            without = runner.run(suite, kernel, only=names)
        rows = [chosen.proof(name, cases, without) for name, cases in own.items()]
        self.review.tests += rows
        return chosen.with_proof(check, rows)

    def _run_guest_tests(self, kernel: Build, *, boot_failed: bool) -> None:
        """With the series and without. If it has none, that matters only where no other ran."""
        review, say, suite = self.review, self.builder.progress.say, self.guest_tests
        with self._guarded(proof.NAME):
            say("running the series' guest tests with it")
            after = self.runner.labelled("after").run(suite, kernel)
            before = Report(kernel, suite.name, Case(BOOT))
            if self.base and (after.tests or after.worst.outcome.bad):
                say("running them without it")
                before = self.runner.labelled("before").run(suite, self.base)

        compared = comparison.compare([before], [after])
        review.tests += proof.rows(compared)
        review.tested_on = str(kernel) if review.tests or self._passing else ""
        check = proof.judge(compared, review.series, boot_failed=boot_failed)
        others_ran = self._passing or any(
            c.at_fault for c in review.checks if c.name != booting.NAME
        )
        if after.tests or check.at_fault or not others_ran:
            review.add(check)
        if after.passed_in_guest and not check.at_fault:
            self._passing.insert(0, Passing(suite, after))

    def _examine_tests(self) -> None:
        """Coverage, and then mutation."""
        review, steps = self.review, self.steps
        lines = [line for line in added_lines(steps) if line.file not in self._touched.tests]
        measured = coverage.Coverage({}, {})
        with self._guarded(coverage.NAME):
            try:
                if lines:
                    measured = coverage.measure(
                        steps, lines, self.builder, self.target, self.runner, self._passing
                    )
            except coverage.NotMeasurable as why:
                review.checks.append(Check(coverage.NAME, Status.WARNED, str(why)))
            except coverage.FailsInstrumented as why:
                findings = booting.evidence(why.case)
                review.checks.append(
                    Check(coverage.NAME, Status.FAILED, str(why), findings, Culprit.SERIES)
                )
                return
        for step in steps if measured.total else ():
            step.review.checks += filter(None, [coverage.judge(step, lines, measured.total)])

        untested = coverage.untested_patches(steps, lines, measured)
        # A nearby test says nothing of a series that only takes code away.
        related = bool(review.tests) or any(map(measured.run_by_tests, lines))
        review.tests_ran_added_code = related and not untested
        if untested and measured.total:
            findings = tuple(
                Finding(f"patch {s.review.number}: {s.review.subject}") for s in untested
            )
            reason = "in some patches, no test was seen to run any added code"
            review.checks.append(Check(coverage.NAME, Status.WARNED, reason, findings))

        if self.mutate:
            tree, runner = steps[-1].after, replace(self.runner, exitfirst=True)
            mutants = mutation.find(tree, lines, measured.total)
            with self._guarded(mutation.NAME):
                outcomes = mutation.try_out(
                    tree,
                    mutants,
                    self.builder,
                    self.target,
                    runner,
                    self._passing,
                    seconds=self.budget,
                )
            for step in steps:
                step.review.checks += filter(None, [mutation.judge(step, mutants, outcomes)])

    @contextlib.contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        """An error ends the check as not run, and not the whole review."""
        try:
            yield
        except Error as error:
            # The base has built, and a kernel that is lost outside a test is the series' own.
            of_series = isinstance(error, BuildFailed | GuestLost)
            findings = (Finding(error.error),) if isinstance(error, BuildFailed) else ()
            culprit = Culprit.SERIES if of_series else Culprit.HOST
            self.review.add(Check(name, Status.NOT_RUN, error.summary, findings, culprit))
            raise _Unchecked from error

    def _not_run(self, name: str, reason: str, culprit: Culprit | None) -> None:
        self.review.add(Check(name, Status.NOT_RUN, reason, at_fault=culprit))
