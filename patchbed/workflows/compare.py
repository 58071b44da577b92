"""Running a suite with a series and without it."""

import itertools

from patchbed.errors import BadInput
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.run import comparison
from patchbed.run.comparison import Change, Comparison
from patchbed.run.report import AFTER, BOOT, Case, Outcome, Report
from patchbed.run.runner import Runner
from patchbed.run.suite import Suite
from patchbed.source import apply

RERUNS = 2  # on each kernel, before a difference is believed
DIFFERENCES = Change.BROKEN, Change.NEW_FAILING, Change.FIXED


def with_base(runner: Runner, suite: Suite, kernel: Build, builder: Builder) -> Comparison:
    """Compare a build with its tree before any series, which is built now if need be."""
    if not kernel.series:
        raise BadInput(f"there is nothing to compare: the kernel is {kernel}")
    suite.check(kernel)  # before the minutes that the base may take
    base = builder.build(kernel.target.lenient(), apply.without_series(kernel.require_tree()))
    return run(runner, suite, base, kernel)


def run(runner: Runner, suite: Suite, base: Kernel, patched: Kernel) -> Comparison:
    """The patched kernel's first run has the runner's results, and the others have subfolders."""
    return _against(runner, suite, base, runner.run(suite, patched), None)


def what_did_not_pass(runner: Runner, suite: Suite, base: Kernel, after: Report) -> Comparison:
    """The base may run only those tests. The others then count as new."""
    doubtful = {leaf.name for leaf in after.leaves if leaf.outcome is not Outcome.PASSED}
    if not doubtful:
        return comparison.compare([Report(base, after.suite, Case(BOOT))], [after])
    # The kernel's trouble may need the tests before it, and counts even if it comes just once.
    only = None if after.worst.outcome.trouble else tests_with(doubtful, after)
    return _against(runner, suite, base, after, only)


def _against(
    runner: Runner, suite: Suite, base: Kernel, after: Report, only: list[str] | None
) -> Comparison:
    patched, unbootable = after.kernel, after.boot.outcome.lost
    # Not strict: the base may lack a test that the user named.
    before = runner.labelled("base").run(suite, base, only=[] if unbootable else only, strict=False)
    first = comparison.compare([before], [after])
    differing = {row.name for row in first.rows if row.change in DIFFERENCES}
    if not differing or unbootable:
        return first

    numbers = itertools.count(2)

    def with_reruns(tests: list[str]) -> Comparison:
        old, new = [before], [after]
        for number in itertools.islice(numbers, RERUNS):
            old.append(runner.labelled(f"base-{number}").run(suite, base, only=tests))
            new.append(runner.labelled(f"patched-{number}").run(suite, patched, only=tests))
        return comparison.compare(old, new)

    runner.progress.say("the kernels differ, so both run those tests again")
    every = [test.name for test in after.tests]
    doubtful = tests_with(differing, after)
    alone = with_reruns(doubtful)
    unsteady = {row.name for row in alone.rows if row.change == Change.FLAKY}
    flaky = tests_with(unsteady - {AFTER}, after)
    if not flaky or (leading := every[: every.index(flaky[-1]) + 1]) == doubtful:
        return alone
    runner.progress.say("some differ only after the tests before them, so those run again too")
    return comparison.with_second_opinion(alone, with_reruns(leading))


def tests_with(names: set[str], report: Report) -> list[str]:
    """Those to run for these cases. Any test may be the cause of what comes after the last."""
    return [
        test.name
        for test in report.tests
        if AFTER in names or any(case.name in names for case in (test, *test.subtests))
    ]
