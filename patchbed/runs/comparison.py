"""What a series changed: the reports of one suite without it and with it, case by case."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from patchbed.runs import matching, symptoms
from patchbed.runs.changed_code import ChangedCode
from patchbed.runs.report import AFTER, BOOT, Case, Outcome, Report
from patchbed.runs.symptoms import NO_PASS, Symptom
from patchbed.runs.tally import FEW_RUNS, Tally

Runs = Sequence[Case | None]  # None is a run that should have had the case, and did not.


class Change(StrEnum):
    """From the worst to the best."""

    BROKEN = "broken by the series"
    NEW_FAILING = "new, and failing"
    NOW_SKIPPED = "no longer run"  # It passed, and now skips, is missing or is never reached.
    FLAKY = "flaky"
    FAILING = "failing on both"
    FIXED = "fixed by the series"
    NEW = "new"
    SAME = "unchanged"

    @property
    def blames_series(self) -> bool:
        return self in (Change.BROKEN, Change.NEW_FAILING, Change.NOW_SKIPPED)


@dataclass(frozen=True)
class Row:
    name: str
    change: Change
    before: Case | None  # the worst of its runs, or None if it did not run
    after: Case | None
    test: str = ""  # the name of the test that holds the case
    counts: str = ""  # how often it failed on either kernel, if anything was rerun
    worse: frozenset[Symptom] = frozenset()  # what the series has clearly made worse
    runs: int = 0  # with the series
    bad_runs: int = 0
    settled: bool = True  # If not, further runs may tell more.
    excused: bool = False  # The series drops it from a test, and the base's copy still passes.

    @property
    def blames_series(self) -> bool:
        return self.change.blames_series and not self.excused

    @property
    def reason(self) -> str:
        case = self.after or self.before
        return case.reason if case else ""


@dataclass(frozen=True)
class Comparison:
    before: Report  # the first run on either kernel
    after: Report
    rows: tuple[Row, ...]  # the worst first

    @property
    def blames_series(self) -> bool:
        return any(row.blames_series for row in self.rows)

    def with_rows(self, rows: Iterable[Row]) -> "Comparison":
        order = list(Change)
        return replace(self, rows=tuple(sorted(rows, key=lambda row: order.index(row.change))))

    def __str__(self) -> str:
        counts = {change: sum(row.change == change for row in self.rows) for change in Change}
        return ", ".join(f"{count} {change}" for change, count in counts.items() if count)


def compare(before: Sequence[Report], after: Sequence[Report]) -> Comparison:
    """Compare two kernels. Each side has a first run, and perhaps reruns of some of its tests."""
    old, new = _Side(before), _Side(after)
    known = {one for report in before for case in report.cases for one in symptoms.of(case)}
    judge = _Judge(known, ChangedCode.between(before[0].kernel, after[0].kernel))
    rows = [*judge.outside_tests(BOOT, old.boots, new.boots)]
    for test in dict.fromkeys([*new.tests, *old.tests]):
        if runs := new.runs_of(test):
            rows += judge.rows(test, old.runs_of(test), runs)
    rows += judge.outside_tests(AFTER, old.ends, new.ends)
    return Comparison(before[0], after[0], ()).with_rows(rows)


@dataclass
class _Side:
    reports: Sequence[Report]

    @functools.cached_property
    def tests(self) -> dict[str, list[Case]]:
        runs: dict[str, list[Case]] = {}
        for test in (test for report in self.reports for test in report.tests):
            runs.setdefault(test.name, []).append(test)
        return runs

    @property
    def boots(self) -> list[Case]:
        return [report.boot for report in self.reports]

    @property
    def ends(self) -> list[Case]:
        """What came after the last test. A clean end counts only if all the tests ran before it."""
        whole = {test.name for test in self.reports[0].tests}
        return [
            report.after
            for report in self.reports
            if report.after.outcome.bad or whole <= {test.name for test in report.tests}
        ]

    def runs_of(self, test: str) -> Runs:
        """Return no run if nothing is known of a test, and a missing one if the suite lacks it."""
        first = self.reports[0]
        if test in self.tests:
            return self.tests[test]
        unknown = first.boot.outcome.lost or test in first.not_run or test in first.left_out
        return [] if unknown else [None]


@dataclass(frozen=True)
class _Judge:
    known: set[Symptom]  # all that the base has shown, in any test
    code: ChangedCode | None

    def outside_tests(self, name: str, old: Sequence[Case], new: Sequence[Case]) -> list[Row]:
        return [self._row(name, old, new)] if any(c.outcome.bad for c in (*old, *new)) else []

    def rows(self, test: str, old: Runs, new: Runs) -> Iterator[Row]:
        """Yield a row for each subtest, and one for the test if those do not explain it."""
        old, runs = old if any(old) else [], [case for case in (*old, *new) if case]
        rows = [
            self._row(test, line[: len(old)], line[len(old) :])
            for line in matching.line_up([*old, *new])
        ]
        if not any(new) or any(case.reason or not case.subtests for case in runs):
            rows.append(self._row(test, old, new))
        # No rerun brings back a test that is gone or does not compile.
        certain = all(not case or case.outcome is Outcome.UNBUILT for case in new)
        yield from (replace(row, settled=True) if certain else row for row in rows)

    def _row(self, test: str, old: Runs, new: Runs) -> Row:
        before, after = _worst(old), _worst(new)
        tallies, worse = self._count(old, new)
        change = _change(before, after, tallies, worse)
        shown = max(
            tallies,
            key=lambda one: (one in worse, tallies[one].excess, one != NO_PASS),
            default=None,
        )
        named = after or before
        assert named
        row = Row(named.name, change, before, after, test, worse=frozenset(worse))
        if not shown:
            return row
        tally = tallies[shown]
        if max(len(old), len(new)) > 1:
            skips = shown == NO_PASS and not any(c and c.outcome.bad for c in (before, after))
            verb = "does not pass in" if skips else "fails"
            counts = f"it {verb} {tally.bad} of {tally.runs} runs with the series"
            counts += f", and {tally.base_bad} of {tally.base_runs} without" if before else ""
            row = replace(row, counts=counts)
        settled = _settled(change, tallies.values())
        return replace(row, runs=tally.runs, bad_runs=tally.bad, settled=settled)

    def _count(self, old: Runs, new: Runs) -> tuple[dict[Symptom, Tally], set[Symptom]]:
        """Return the counts of each symptom, and those symptoms that blame the series."""
        old_line = self.code.old_line if self.code else lambda *_: None
        now = [symptoms.of(case, old_line) for case in new]
        # A case that the base lacks is held to one that never goes wrong, but it may skip.
        then = [symptoms.of(case) for case in old] if any(old) else [set() for _ in new]
        seen = set[Symptom]().union(*now, *then) - (set() if any(old) else {NO_PASS})
        tallies, worse = {}, set()
        for symptom in seen:
            cases = [case for case, run in zip(new, now, strict=True) if symptom in run]
            tally = Tally(len(cases), len(now), sum(symptom in run for run in then), len(then))
            tallies[symptom] = tally
            results = [] if tally.base_bad else [case for case in cases if case]
            if tally.clearly_worse or (
                results and symptoms.rules_out_chance(symptom, results, self.known, self.code)
            ):
                worse.add(symptom)
        return tallies, worse


def _worst(runs: Runs) -> Case | None:
    return max(filter(None, runs), key=lambda case: case.outcome, default=None)


def _change(
    before: Case | None, after: Case | None, tallies: dict[Symptom, Tally], worse: set[Symptom]
) -> Change:
    fails = bool(after and after.outcome.bad)
    if worse:
        return Change.NEW_FAILING if not before else Change.BROKEN if fails else Change.NOW_SKIPPED
    if not all(tally.steady for tally in tallies.values()):
        return Change.FLAKY
    if not before:
        return Change.NEW
    if fails:
        return Change.FAILING
    passes = after and after.outcome is Outcome.PASSED
    return Change.FIXED if before.outcome.bad and passes else Change.SAME


def _settled(change: Change, tallies: Iterable[Tally]) -> bool:
    counts = list(tallies)
    if change in (Change.SAME, Change.NEW):
        return True
    if change is Change.FAILING:  # One failure on the base may have been chance.
        return counts[0].base_runs > 1
    if min(counts[0].runs, counts[0].base_runs) < FEW_RUNS:
        return False
    return change is not Change.FLAKY or not any(tally.may_yet_be_worse for tally in counts)
