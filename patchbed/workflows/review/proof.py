"""A series' tests: they must pass with it, and they show something only if they fail without."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from patchbed.run.comparison import Comparison, Row
from patchbed.run.report import Outcome
from patchbed.workflows.review.booting import evidence
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, TestRow, counted

NAME = "tests"
PROVES = "fails without the series, and passes with it"
GUARDS = "guards existing behaviour"


def rows(comparison: Comparison) -> list[TestRow]:
    by_name = {row.name: row for row in comparison.rows}
    return [_test_row(by_name[test.name]) for test in comparison.after.tests]


def judge(comparison: Comparison) -> Check:
    def about(chosen: Sequence[TestRow]) -> tuple[Finding, ...]:
        return tuple(Finding(f"{row.name} {row.meaning}") for row in chosen)

    every = rows(comparison)
    passed, failed, skipped = (
        [row for row in every if row.after == word] for word in ("passed", "failed", "skipped")
    )
    doubtful = [row for row in passed if row.meaning not in (PROVES, GUARDS)]
    proofs = sum(row.meaning == PROVES for row in every)
    reason = f"{len(passed)} passed, of which {proofs} fail without the series"
    reason += f"; {len(skipped)} skipped" if skipped else ""

    if failed:
        reason = f"{len(failed)} failed; {reason}"
        return Check(NAME, Status.FAILED, reason, about(failed + doubtful), Culprit.SERIES)
    for row in comparison.rows:  # No test failed, so this is the boot, or came after the last test.
        if row.change.blames_series and row.after:
            reason = f"{row.name}: {row.reason}"
            return Check(NAME, Status.FAILED, reason, evidence(row.after), Culprit.SERIES)
    if not passed:
        reason = f"{counted(len(every), 'test')}, all skipped"
        return Check(NAME, Status.NOT_RUN, reason, about(every), Culprit.HOST)
    if not comparison.after.passed_in_guest:
        return Check(NAME, Status.WARNED, f"no test passed in the guest; {reason}", about(skipped))
    allowed = tuple(Finding(f"allowed: {headline}") for headline in comparison.after.allowed)
    status = Status.WARNED if doubtful or not proofs else Status.PASSED
    return Check(NAME, status, reason, about(doubtful + skipped) + allowed)


def _test_row(row: Row) -> TestRow:
    assert row.after
    before = _word(row.before.outcome) if row.before else "not run"
    after, guard = _word(row.after.outcome), row.after.guard
    if after != "passed":
        meaning = f"{after} with the series: {row.reason}"
    elif before == "passed":
        meaning = GUARDS if guard else "passes without the series too, so proves nothing of it"
    elif before == "failed":
        meaning = "is marked as a guard, but fails without the series" if guard else PROVES
    else:
        meaning = "did not run without the series, so proves nothing of it"
    file, _, test = row.name.partition("::")
    return TestRow(f"{PurePosixPath(file).stem}::{test}", before, after, guard, meaning)


def _word(outcome: Outcome) -> str:
    return str(Outcome.FAILED if outcome.bad else outcome)
