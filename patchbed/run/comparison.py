"""What a series changed: the reports of one suite without it and with it, case by case."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from patchbed.run.report import Case, Outcome, Report


class Change(StrEnum):
    """From the worst to the best."""

    BROKEN = "broken by the series"
    NEW_FAILING = "new, and failing"
    FLAKY = "flaky"
    FAILING = "failing on both"
    FIXED = "fixed by the series"
    NOW_SKIPPED = "no longer run"
    NEW = "new"
    SAME = "unchanged"

    @property
    def blames_series(self) -> bool:
        return self in (Change.BROKEN, Change.NEW_FAILING)


@dataclass(frozen=True)
class Row:
    name: str
    change: Change
    before: Case | None  # the worst of its runs, or None if it did not run
    after: Case | None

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
        return any(row.change.blames_series for row in self.rows)

    def __str__(self) -> str:
        counts = {change: sum(row.change == change for row in self.rows) for change in Change}
        return ", ".join(f"{count} {change}" for change, count in counts.items() if count)


def compare(before: Sequence[Report], after: Sequence[Report]) -> Comparison:
    """Each side has a first run, and perhaps reruns of some of its tests."""
    old, new = _runs_by_name(before), _runs_by_name(after)
    names = dict.fromkeys(leaf.name for report in (*after, *before) for leaf in report.leaves)
    rows = [
        Row(name, _change(old[name], new[name]), _worst(old[name]), _worst(new[name]))
        for name in names
    ]
    return Comparison(before[0], after[0], _worst_first(rows))


def with_second_opinion(first: Comparison, second: Comparison) -> Comparison:
    """The first comparison, with each of its flaky cases as the second one has it."""
    again = {row.name: row for row in second.rows}
    rows = [again.get(row.name, row) if row.change == Change.FLAKY else row for row in first.rows]
    return Comparison(first.before, first.after, _worst_first(rows))


def _worst_first(rows: Sequence[Row]) -> tuple[Row, ...]:
    return tuple(sorted(rows, key=lambda row: list(Change).index(row.change)))


def _runs_by_name(reports: Sequence[Report]) -> defaultdict[str, list[Case]]:
    runs = defaultdict(list)
    for test in (case for report in reports for case in report.cases):
        for case in (test, *test.subtests):
            runs[case.name].append(case)
    return runs


def _worst(runs: Sequence[Case]) -> Case | None:
    return max(runs, key=lambda case: case.outcome, default=None)


def _change(before: Sequence[Case], after: Sequence[Case]) -> Change:
    old, new = _worst(before), _worst(after)
    if not new:
        return Change.SAME if old and old.outcome is Outcome.SKIPPED else Change.NOW_SKIPPED
    # A test may fail by chance, but a kernel that warns, hangs or crashes even once has a bug.
    if new.outcome.trouble and (
        not old or new.outcome > old.outcome or _new_reports(before, after)
    ):
        return Change.BROKEN if old else Change.NEW_FAILING
    if any(len({case.outcome.bad for case in runs}) > 1 for runs in (before, after)):
        return Change.FLAKY
    if not old:
        return Change.NEW_FAILING if new.outcome.bad else Change.NEW
    if new.outcome.bad:
        stopped_building = new.outcome is Outcome.UNBUILT and old.outcome is not Outcome.UNBUILT
        # The base's own report must not hide that a test which passed in spite of it now fails.
        passed_before = not any(case.failed_itself or case.outcome.lost for case in before)
        started_failing = passed_before and all(case.failed_itself for case in after)
        worse = new.outcome > old.outcome or stopped_building or started_failing
        return Change.BROKEN if worse else Change.FAILING
    if new.outcome is Outcome.SKIPPED and old.outcome is not Outcome.SKIPPED:
        return Change.NOW_SKIPPED
    return Change.FIXED if old.outcome.bad else Change.SAME


def _new_reports(before: Sequence[Case], after: Sequence[Case]) -> bool:
    known = {signature for case in before for signature in case.signatures}
    return any(signature not in known for case in after for signature in case.signatures)
