"""What a series' own tests show: they prove something only if they fail without its change."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from patchbed.reviews.results import Finding, Result, Status, TestRow
from patchbed.reviews.testing.chosen import DOUBTFUL, Meaning
from patchbed.runs.report import Case, Outcome, Report

WITHOUT: dict[str, str] = {
    Meaning.PROVES: "failed",
    Meaning.NEEDS_SERIES: "unbuilt",
    Meaning.PASSES_ANYWAY: "passed",
}


def row(name: str, cases: Sequence[Case], without: Report | None) -> TestRow:
    """Judge one of the series' own tests. `without` is None if it does not build there."""
    passed = {case.name for case in cases if case.outcome is Outcome.PASSED}
    outcomes = {_outcome(case, without) for case in passed} if without else set()
    if not passed:
        bad = any(case.outcome.bad for case in cases)
        after = "failed" if bad else "skipped" if cases else "not run"
        return TestRow(name, "not run", after, False, Meaning.FAILS if bad else Meaning.SKIPPED)
    if not without or Outcome.UNBUILT in outcomes:
        return TestRow(name, "not run", "passed", False, Meaning.NEEDS_SERIES)
    if any(outcome and outcome.bad for outcome in outcomes):
        return TestRow(name, "failed", "passed", False, Meaning.PROVES)
    if outcomes == {Outcome.PASSED}:
        return TestRow(name, "passed", "passed", False, Meaning.PASSES_ANYWAY)
    before = "skipped" if any(outcomes) else "not run"
    return TestRow(name, before, "passed", False, Meaning.UNCOMPARED)


def added_to(result: Result, rows: Sequence[TestRow]) -> Result:
    doubtful = [row for row in rows if result.ok and row.meaning in (*DOUBTFUL, Meaning.SKIPPED)]
    counts = Counter(WITHOUT.get(row.meaning, "not compared") for row in rows)
    said = ", ".join(f"{count} {word}" for word, count in counts.items())
    return dataclasses.replace(
        result,
        status=Status.WARNED if doubtful and result.status is Status.PASSED else result.status,
        reason=f"{result.reason}; without its other changes: {said}",
        findings=(*result.findings, *(Finding(f"{row.name} {row.meaning}") for row in doubtful)),
        tests=tuple(rows),
    )


def _outcome(case: str, report: Report) -> Outcome | None:
    """Trouble in the kernel is put down to a whole test, and may have ended it early."""
    for test in report.tests:
        own = next((leaf.outcome for leaf in test.leaves if leaf.name == case), None)
        if own or case == test.name or case.startswith((f"{test.name}/", f"{test.name}.")):
            return test.outcome if test.outcome.trouble or (test.outcome.bad and not own) else own
    return None
