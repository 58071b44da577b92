"""The checks of a review that need a guest: the boot, the tests, and how good those tests are."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from patchbed.build.builder import Builder
from patchbed.build.kernel import Build
from patchbed.build.make import BuildFailed
from patchbed.errors import Error, GuestLost
from patchbed.run import comparison
from patchbed.run.report import BOOT, Case, Report
from patchbed.run.runner import Runner
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.workflows.review import booting, coverage, mutation, proof, selftests
from patchbed.workflows.review.model import Check, Culprit, Finding, Review, Status
from patchbed.workflows.review.step import Step, added_lines


class _Unchecked(Exception):
    """A check could not be run. The review says why."""


@dataclass(frozen=True)
class GuestChecks:
    review: Review  # Each check is added to it.
    steps: Sequence[Step]
    builder: Builder
    runner: Runner
    tests: GuestTests  # the series' guest tests
    base: Build | None  # None if it does not build
    mutate_for: int  # seconds

    def run(self) -> None:
        with contextlib.suppress(_Unchecked):
            with self._guarded(booting.NAME):
                kernel = self.builder.build(self.steps[-1].after)
                self.builder.progress.say("booting the series")
                check, booted = booting.check(self.runner, self.base, kernel)
            self.review.checks.append(check)
            if booted.boot.outcome.lost:
                self._not_run(proof.NAME, "the kernel does not boot", check.at_fault)
                return
            with contextlib.suppress(_Unchecked):
                self._run_selftests(kernel)
            if passing := self._run_tests(kernel, boot_failed=check.status == Status.FAILED):
                self._examine_tests(passing)

    def _run_selftests(self, kernel: Build) -> None:
        if not (files := selftests.touched(self.steps)):
            return
        if not self.base:
            self._not_run(selftests.NAME, "the base does not build", Culprit.BASE)
            return
        with self._guarded(selftests.NAME):
            check = selftests.check(files, self.builder, self.runner, self.base, kernel)
        self.review.checks.append(check)

    def _run_tests(self, kernel: Build, *, boot_failed: bool) -> Report | None:
        """Run them with the series and without. Return the first report, if they pass."""
        review, say = self.review, self.builder.progress.say
        with self._guarded(proof.NAME):
            say("running the series' tests with it")
            after = self.runner.labelled("after").run(self.tests, kernel)
            before = Report(kernel, self.tests.name, Case(BOOT))
            if self.base and (after.tests or after.worst.outcome.bad):
                say("running them without it")
                before = self.runner.labelled("before").run(self.tests, self.base)

        compared = comparison.compare([before], [after])
        review.tests, review.tested_on = proof.rows(compared), str(kernel) if after.tests else ""
        review.checks.append(check := proof.judge(compared, review.series, boot_failed=boot_failed))
        return after if after.passed_in_guest and not (check.at_fault or boot_failed) else None

    def _examine_tests(self, passing: Report) -> None:
        """Coverage, and then mutation."""
        review, steps = self.review, self.steps
        lines = list(added_lines(steps))
        measured = coverage.Coverage({}, {})
        with self._guarded(coverage.NAME):
            try:
                if lines:
                    measured = coverage.measure(
                        steps, lines, self.builder, self.runner, self.tests, passing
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
        review.tests_ran_added_code = not untested
        if untested and measured.total:
            findings = tuple(
                Finding(f"patch {s.review.number}: {s.review.subject}") for s in untested
            )
            reason = "in some patches, no test was seen to run any added code"
            review.checks.append(Check(coverage.NAME, Status.WARNED, reason, findings))

        if self.mutate_for:
            tree, runner = steps[-1].after, replace(self.runner, exitfirst=True)
            mutants = mutation.find(tree, lines, measured.total)
            with self._guarded(mutation.NAME):
                outcomes = mutation.try_out(
                    tree,
                    mutants,
                    self.builder,
                    runner,
                    self.tests,
                    passing,
                    seconds=self.mutate_for,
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
            self.review.checks.append(Check(name, Status.NOT_RUN, error.summary, findings, culprit))
            raise _Unchecked from error

    def _not_run(self, name: str, reason: str, culprit: Culprit | None) -> None:
        self.review.checks.append(Check(name, Status.NOT_RUN, reason, at_fault=culprit))
