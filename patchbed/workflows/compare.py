"""Running a suite with a series and without it."""

from patchbed.build.builder import Builder
from patchbed.build.kernel import Build, Kernel
from patchbed.errors import BadInput
from patchbed.run import comparison
from patchbed.run.comparison import Change, Comparison
from patchbed.run.report import AFTER, Report
from patchbed.run.runner import Runner
from patchbed.run.suite import AnySuite, Suite
from patchbed.source import apply

RERUNS = 2  # on each kernel, before a difference is believed
DIFFERENCES = Change.BROKEN, Change.NEW_FAILING, Change.FIXED


def with_base(runner: Runner, suite: AnySuite, kernel: Build, builder: Builder) -> Comparison:
    """Compare a build with its tree before any series, which is built now if need be."""
    if not kernel.series:
        raise BadInput(f"there is nothing to compare: the kernel is {kernel}")
    if isinstance(suite, Suite):
        suite.check(kernel)  # before the minutes that the base may take
    base = builder.with_optional().build(apply.without_series(kernel.require_tree()))
    return run(runner, suite, base, kernel)


def run(runner: Runner, suite: AnySuite, base: Kernel, patched: Kernel) -> Comparison:
    """The patched kernel's first run has the runner's results, and the others have subfolders."""
    after = [runner.run(suite, patched)]
    tests = [test.name for test in after[0].tests]
    before = [runner.labelled("base").run(suite, base, only=tests)]

    first = comparison.compare(before, after)
    differing = {row.name for row in first.rows if row.change in DIFFERENCES}
    if not differing or after[0].boot.outcome.lost:
        return first
    # Any test may be the cause of what comes after the last.
    doubtful = tests if AFTER in differing else _tests_with(differing, after[0])
    for number in range(2, RERUNS + 2):
        runner.progress.say("the kernels differ, so both run those tests again")
        before.append(runner.labelled(f"base-{number}").run(suite, base, only=doubtful))
        after.append(runner.labelled(f"patched-{number}").run(suite, patched, only=doubtful))
    return comparison.compare(before, after)


def _tests_with(names: set[str], report: Report) -> list[str]:
    return [
        test.name
        for test in report.tests
        if any(case.name in names for case in (test, *test.subtests))
    ]
