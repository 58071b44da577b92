"""The same selftests on a base and on the patched kernel, and what the patches changed."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

from patchbed.suites.selftests.catalogue import Catalogue
from patchbed.suites.selftests.names import Selection
from patchbed.suites.selftests.results import Outcome, Result, Results
from patchbed.suites.selftests.run import Runner

RERUNS = 2  # on each side, before a difference is believed


class Change(StrEnum):
    BROKEN = "broken by the series"
    NEW_FAILING = "new, and failing"
    FLAKY = "flaky"
    FAILING = "failing on both"
    FIXED = "fixed by the series"
    NOW_SKIPPED = "no longer run"
    NEW = "new"
    SAME = "unchanged"

    @property
    def blames(self) -> bool:
        return self in (Change.BROKEN, Change.NEW_FAILING)


@dataclass(frozen=True)
class Row:
    name: str
    change: Change
    before: Outcome | None  # None where there is no such test
    after: Outcome | None
    reason: str


@dataclass(frozen=True)
class Comparison:
    before: Results
    after: Results
    rows: list[Row]

    def __str__(self) -> str:
        counts = {change: sum(row.change == change for row in self.rows) for change in Change}
        return ", ".join(f"{count} {change}" for change, count in counts.items() if count)


def compare(runner: Runner, base: Catalogue, patched: Catalogue, wanted: Selection) -> Comparison:
    def run(catalogue: Catalogue, tests: Selection, label: str) -> Results:
        catalogue.shop.progress.say(f"running {len(tests)} on {catalogue.shop.kernel}")
        present = {test: globs for test, globs in tests.items() if test in catalogue.suite.tests}
        return dataclasses.replace(runner, evidence=runner.evidence / label).run(catalogue, present)

    before, after = [run(base, wanted, "base")], [run(patched, wanted, "patched")]
    earlier = {test.name: _outcomes(test) for test in before[0].tests}
    doubtful = {
        test.name: wanted[test.name]
        for test in after[0].tests
        if _differ(earlier.get(test.name, {}), _outcomes(test))
    }
    if doubtful:
        before += [run(base, doubtful, "base") for _ in range(RERUNS)]
        after += [run(patched, doubtful, "patched") for _ in range(RERUNS)]
    return Comparison(before[0], after[0], sort(before, after))


def sort(before: list[Results], after: list[Results]) -> list[Row]:
    """Each case, by its outcomes in all the runs of either kernel. The worst come first."""
    old, new = _histories(before), _histories(after)
    reasons = {case.name: case.reason for case in (*before[0].cases, *after[0].cases)}
    rows = [
        Row(name, _change(old[name], new[name]), old[name][0], new[name][0], reason)
        for name, reason in reasons.items()
    ]
    return sorted(rows, key=lambda row: list(Change).index(row.change))


def _histories(runs: list[Results]) -> defaultdict[str, list[Outcome | None]]:
    found = defaultdict[str, list[Outcome | None]](list)
    for test in (test for results in runs for test in results.tests):
        for name, outcome in _outcomes(test).items():
            found[name].append(outcome)
    return defaultdict(lambda: [None], found)


def _outcomes(test: Result) -> dict[str, Outcome]:
    return {case.name: case.outcome for case in (test, *test.subtests)}


def _differ(before: dict[str, Outcome], after: dict[str, Outcome]) -> bool:
    return any(_bad(before.get(name)) != _bad(after.get(name)) for name in {*before, *after})


def _bad(outcome: Outcome | None) -> bool:
    return bool(outcome and outcome.bad)


def _change(before: list[Outcome | None], after: list[Outcome | None]) -> Change:
    if len({*map(_bad, before)}) > 1 or len({*map(_bad, after)}) > 1:
        return Change.FLAKY
    old, new = before[0], after[0]
    if old is None:
        return Change.NEW_FAILING if _bad(new) else Change.NEW
    if _bad(new):
        return Change.FAILING if old.bad else Change.BROKEN
    if new != Outcome.PASSED and old != Outcome.SKIPPED:
        return Change.NOW_SKIPPED
    return Change.FIXED if old.bad else Change.SAME
