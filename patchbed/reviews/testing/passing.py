"""The tests that pass with a series, to be run again for coverage and mutation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from patchbed.kbuild.kernel import Build
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments
from patchbed.reviews.results import Passing
from patchbed.runs import comparison
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite


def of(label: str, report: Report, options: Sequence[str] = ()) -> Passing | None:
    """Leave out the tests that were not run or skipped, and those that fail on the base too.

    The case of the boot keeps the `options` that the review's kernel lacks for these tests.
    """
    sound = [
        test.name
        for test in report.tests
        if not test.outcome.bad and any(c.outcome is Outcome.PASSED for c in test.leaves)
    ]
    every = len(sound) == len(report.tests) and not (report.not_run or report.left_out)
    cases = replace(report.boot, options=tuple(options)), *report.cases[1:]
    return Passing(label, cases, None if every else sound) if sound else None


def target_for(kernel: Build, passing: Iterable[tuple[Suite, Passing]]) -> Target:
    """Return a kernel's target, with the options that some tests have passed with."""
    return with_options(kernel.target, [o for _, one in passing for o in one.cases[0].options])


def with_options(target: Target, lines: Iterable[str]) -> Target:
    parsed = (one for line in dict.fromkeys(lines) for one in fragments.parse(line, "a selftest"))
    return target.with_options(replace(option, required=False) for option in parsed)


def failure_on(kernel: Build, runner: Runner, suite: Suite, passing: Passing) -> Case | None:
    """Run them on another kernel, and return the worst of what no longer passes."""
    boot, *tests, after = passing.cases
    earlier = Report(kernel, suite.name, boot, tuple(tests), after)
    again = runner.run(suite, kernel, only=passing.only, strict=False)
    rows = comparison.compare([earlier], [again]).rows
    failures = (row.after for row in rows if row.change.blames_series and row.after)
    return max(failures, key=lambda case: case.outcome, default=None)
