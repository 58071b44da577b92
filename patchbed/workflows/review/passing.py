"""The tests that pass with a series, to be run again for coverage and mutation."""

from dataclasses import dataclass

from patchbed.kbuild.kernel import Build
from patchbed.run import comparison
from patchbed.run.report import Case, Outcome, Report
from patchbed.run.runner import Runner
from patchbed.run.suite import Suite


@dataclass(frozen=True)
class Passing:
    suite: Suite
    report: Report
    only: list[str] | None = None  # None: all that the suite has

    @classmethod
    def of(cls, suite: Suite, report: Report) -> "Passing | None":
        """Without the tests that were not run, and those that upset the kernel on the base too."""
        sound = [
            test.name
            for test in report.tests
            if not test.outcome.trouble and any(c.outcome is Outcome.PASSED for c in test.leaves)
        ]
        every = len(sound) == len(report.tests) and not report.not_run
        return cls(suite, report, None if every else sound) if sound else None

    def failure_on(self, runner: Runner, kernel: Build) -> Case | None:
        """Run them on another kernel, and return the worst of what no longer passes."""
        again = runner.run(self.suite, kernel, only=self.only)
        rows = comparison.compare([self.report], [again]).rows
        failures = (row.after for row in rows if row.change.blames_series and row.after)
        return max(failures, key=lambda case: case.outcome, default=None)
