"""The tests that pass with a series, to be run again for coverage and mutation."""

from patchbed.kbuild.kernel import Build
from patchbed.reviews.results import Passing
from patchbed.runs import comparison
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite


def of(label: str, report: Report) -> Passing | None:
    """Leave out the tests that were not run or skipped, and those that fail on the base too."""
    sound = [
        test.name
        for test in report.tests
        if not test.outcome.bad and any(c.outcome is Outcome.PASSED for c in test.leaves)
    ]
    every = len(sound) == len(report.tests) and not report.not_run
    return Passing(label, report.cases, None if every else sound) if sound else None


def failure_on(kernel: Build, runner: Runner, suite: Suite, passing: Passing) -> Case | None:
    """Run them on another kernel, and return the worst of what no longer passes."""
    boot, *tests, after = passing.cases
    earlier = Report(kernel, suite.name, boot, tuple(tests), after)
    again = runner.run(suite, kernel, only=passing.only, strict=False)
    rows = comparison.compare([earlier], [again]).rows
    failures = (row.after for row in rows if row.change.blames_series and row.after)
    return max(failures, key=lambda case: case.outcome, default=None)
