"""Running a suite with a series and without it, as often as it takes to tell what it changed."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchbed.errors import BadInput
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kbuild.make import BuildFailed
from patchbed.runs import comparison
from patchbed.runs.comparison import Change, Comparison, Row
from patchbed.runs.report import AFTER, BOOT, Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.runs.symptoms import FAILURE
from patchbed.runs.tally import FEW_RUNS, MOST_RUNS
from patchbed.source import apply

OLD_COPY = "the base's copy"


def with_base(runner: Runner, suite: Suite, kernel: Build, builder: Builder) -> Comparison:
    """Compare a build with its tree before any series, which is built now if need be.

    The patched kernel's first run has the runner's results, and the others have subfolders.
    """
    if not kernel.series:
        raise BadInput(f"there is nothing to compare: the kernel is {kernel}")
    if runner.settings.bpftool:
        raise BadInput("--compare would give the base the series' bpftool. Run boot --no-bpftool")
    suite.check(kernel)  # before the minutes that the base may take
    base = builder.build(kernel.target.lenient(), apply.without_series(kernel.require_tree()))
    compared = against(runner, suite, base, runner.run(suite, kernel))
    if compared.after.boot.outcome.lost:
        return compared
    try:
        return _with_old_tests(compared, runner, suite, builder)
    except BuildFailed as failure:
        runner.progress.say(f"{OLD_COPY} of the tests does not build now: {failure.summary}")
        return compared


def against(
    runner: Runner, suite: Suite, base: Kernel, after: Report, *, only: Sequence[str] | None = None
) -> Comparison:
    """Run tests on the base kernel, and rerun what differs on both until the counts tell.

    `only` names the tests, if not all. Those that the patched kernel's suite has lost run too.
    The runs that confirm a steady difference are always made, and any more within runner.budget.
    """
    if after.boot.outcome.lost:
        only = []
    elif only is not None or after.not_run:
        kept = {*suite.tests(after.kernel)}
        chosen = [test.name for test in after.tests] if only is None else only
        only = [*chosen, *(test for test in suite.tests(base) if test not in kept)]

    def run(runner: Runner, kernel: Kernel, tests: Sequence[str] | None) -> Report:
        # Not strict: the base may lack a test that the user named.
        return runner.run(suite, kernel, only=tests, strict=False)

    reruns = _Reruns.begin(runner, run, base, after, only)
    alone = reruns.until_settled(_alone)
    # What never came back may need the tests that ran before it.
    once = {
        (row.test, row.name)
        for row in alone.rows
        if row.change is Change.FLAKY and row.bad_runs == 1 and row.test not in (BOOT, AFTER)
    }
    tests = {test for test, _ in once}
    if _leading(tests, after) == _alone(tests, after):
        return alone
    runner.progress.say("some differed only after the tests before them, so those run again too")
    again = reruns.until_settled(_leading, lambda row: (row.test, row.name) in once)
    blamed = {(row.test, row.name): row for row in again.rows if _blames_in_order(row)}
    return alone.with_rows(
        blamed.get(key, row) if (key := (row.test, row.name)) in once else row for row in alone.rows
    )


def boots(runner: Runner, base: Kernel, after: Report) -> Comparison:
    """Boot the base kernel, and boot both again until the counts tell."""

    def boot(runner: Runner, kernel: Kernel, _tests: object) -> Report:
        return runner.boot(kernel)

    return _Reruns.begin(runner, boot, base, after, None).until_settled(_alone)


def tests_with(names: Collection[str], report: Report) -> list[str]:
    """Return the tests that hold these cases. Any test may cause what comes after the last."""
    return [
        test.name
        for test in report.tests
        if AFTER in names or any(case.name in names for case in (test, *test.subtests))
    ]


Run = Callable[[Runner, Kernel, Sequence[str] | None], Report]
Choose = Callable[[Collection[str], Report], list[str]]  # from the tests in doubt to those to run


@dataclass(frozen=True)
class _Reruns:
    runner: Runner
    run: Run
    before: Report
    after: Report
    deadline: float  # by time.monotonic()
    numbers: Iterator[int] = field(default_factory=functools.partial(itertools.count, 2))

    @classmethod
    def begin(
        cls, runner: Runner, run: Run, base: Kernel, after: Report, only: Sequence[str] | None
    ) -> "_Reruns":
        """Make the base's first run. No run is cut short, or it could not be compared."""
        whole = replace(runner, budget=math.inf, exitfirst=False)
        before = run(whole.labelled("base"), base, only)
        return cls(whole, run, before, after, time.monotonic() + runner.budget)

    def until_settled(
        self, choose: Choose, is_wanted: Callable[[Row], bool] = lambda _: True
    ) -> Comparison:
        old, new = [self.before], [self.after]
        while True:
            compared = comparison.compare(old, new)
            rows = [row for row in compared.rows if not row.settled and is_wanted(row)]
            late = len(new) >= FEW_RUNS and time.monotonic() >= self.deadline
            if not rows or late or len(old) > MOST_RUNS:
                return compared
            number, more = next(self.numbers), f" and {len(rows) - 1} more" if rows[1:] else ""
            self.runner.progress.say(f"run {number}, to be sure of {rows[0].name}{more}")
            old.append(self._again(self.before, f"base-{number}", rows, choose))
            # Of what fails on both, only the base is in doubt.
            if rows := [row for row in rows if row.change is not Change.FAILING]:
                new.append(self._again(self.after, f"patched-{number}", rows, choose))

    def _again(self, first: Report, label: str, rows: Sequence[Row], choose: Choose) -> Report:
        runner, tests = self.runner.labelled(label), {row.test for row in rows}
        if BOOT in tests:  # Neither a running guest nor a snapshot would boot again.
            runner.stop()
            runner = replace(runner, settings=replace(runner.settings, snapshots=False))
        return self.run(runner, first.kernel, choose(tests, first))


def _alone(tests: Collection[str], report: Report) -> list[str]:
    return [test.name for test in report.tests if AFTER in tests or test.name in tests]


def _leading(tests: Collection[str], report: Report) -> list[str]:
    """Return the tests of a report, up to the last of these."""
    every = [test.name for test in report.tests]
    return every[: max((n + 1 for n, test in enumerate(every) if test in tests), default=0)]


def _blames_in_order(row: Row) -> bool:
    """Tell whether a case that differs only after other tests blames the series.

    If the base skips it even then, those tests left it less to run with, as when a report cost
    the base its guest. A plain failure may then be one that the base would have too.
    """
    is_untried = row.before and row.before.outcome is Outcome.SKIPPED
    return row.blames_series and not (is_untried and row.worse == {FAILURE})


def _with_old_tests(own: Comparison, runner: Runner, suite: Suite, builder: Builder) -> Comparison:
    """Let the base's copy decide for each test that the series edits or deletes."""
    base, patched = (Build.of(run.kernel, needed_by="--compare") for run in (own.before, own.after))
    if not (old := suite.old_tests(builder, base, patched)):
        return own
    lost = {row.test for row in own.rows if row.change is Change.NOW_SKIPPED}
    edited = [test.name for test in own.before.tests] if old.edited is None else old.edited
    if not (tests := _alone({*edited, *lost}, own.before)):
        return own

    runner.progress.say(f"the series changes tests, so {OLD_COPY} of them runs on its kernel too")
    runner = runner.labelled("old-tests")
    copy = against(runner, suite, base, runner.run(suite, old.kernel, only=tests), only=tests)
    blamed = [row for row in copy.rows if row.blames_series]
    sound = {test.name for test in copy.after.tests} - {row.test for row in blamed}
    shown = {(row.name, row.change) for row in own.rows}
    rows = [
        replace(row, excused=row.change is Change.NOW_SKIPPED and row.test in sound)
        for row in own.rows
    ]
    more = (row for row in blamed if (row.name, row.change) not in shown)
    return own.with_rows([*rows, *(replace(r, name=f"{r.name} ({OLD_COPY})") for r in more)])
