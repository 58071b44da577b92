"""Whether the command of --cmd proves a fix: it fails without the series, and passes with it."""

from dataclasses import replace

from patchbed.errors import BadInput
from patchbed.kbuild.kernel import Build
from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable, UsersMistake
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, TestRow
from patchbed.reviews.testing import passing
from patchbed.reviews.testing.chosen import Meaning
from patchbed.runs.report import Case, Outcome, Report

TRIES = 5  # on the base, for a bug that does not show in every run
CLEAN_RUNS = 3  # with the series, for each try that the base needed
LOG_LINES = 20
CANNOT_START = 126, 127  # the shell's statuses for a program that is not executable, or not there


class Reproducer(Check[Submission]):
    name = "reproducer"
    scope = Scope.SERIES
    stage = Stage.TESTS
    rank = 3

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "--cmd gives one" if plan.suites_of(self.name) else None

    def run(self, submission: Submission, context: Context) -> Result:
        kernel, base = context.booting_kernel(), context.base_kernel()
        suite = context.suite(self.name)

        def run(on: Build, label: str) -> Report:
            return context.runner().labelled(f"{self.name}{label}").run(suite, on)

        context.progress.say("running the reproducer with the series, and without it")
        try:
            after = run(kernel, "")
        except BadInput as error:  # The user's code does not compile.
            raise UsersMistake(str(error)) from None
        before = (_failure(run(base, f"-base-{number}")) for number in range(1, TRIES + 1))
        try:
            if failure := _failure(after):
                return _unfixed(failure, on_base=next(before))
            tries, shown = next(((n, case) for n, case in enumerate(before, 1) if case), (0, None))
        except BadInput as error:
            reason = "it does not build without the series, so it proves no fix"
            return Result.not_run(reason, [Finding(str(error))], at_fault=None)
        if not shown:
            reason = f"it passes {TRIES} runs without the series too, so it proves no fix"
            return Result.not_run(reason, at_fault=None)

        runs = 1 if tries == 1 else tries * CLEAN_RUNS
        for number in range(2, runs + 1):
            if failure := _failure(run(kernel, f"-{number}")):
                reason = f"it fails in run {number} with the series"
                return Result.failed(reason, [_finding(failure)])
        return replace(
            Result.passed(Meaning.PROVES, [Finding(f"without the series: {shown.reason}")]),
            tests=(TestRow("the reproducer", "failed", "passed", False, Meaning.PROVES),),
            passing=passing.of(self.name, after),
            outcomes=Meaning.PROVES,
        )


def _failure(report: Report) -> Case | None:
    """Return what went wrong from the command on. Trouble at boot is another check's."""
    if not report.tests:
        raise Unavailable(f"a guest for it did not boot: {report.boot.reason}", at_fault=None)
    worst = max((*report.tests, report.after), key=lambda case: case.outcome)
    return worst if worst.outcome is not Outcome.PASSED else None


def _unfixed(failure: Case, *, on_base: Case | None) -> Result:
    findings = [_finding(failure)]
    if not on_base:
        return Result.failed("it fails with the series, and passes without it", findings)
    if failure.exit_status in CANNOT_START and on_base.exit_status in CANNOT_START:
        advice = "Correct --cmd, or bring its program with --compile or --copy."
        return Result.not_run("the guest cannot start the command", findings, advice=advice)
    return Result.failed("it still fails with the series", findings)


def _finding(case: Case) -> Finding:
    details = case.trouble or "\n".join(case.log.splitlines()[-LOG_LINES:])
    return Finding(f"{case.reason}\n{details}".strip())


CHECK = Reproducer()
