"""A series' tests: they must pass with it, and they show something only if they fail without."""

import enum
from collections.abc import Iterable
from pathlib import PurePosixPath

from patchbed.run.comparison import Comparison, Row
from patchbed.run.report import BOOT, Outcome
from patchbed.workflows.review.booting import evidence
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, TestRow

NAME = "tests"


class Meaning(enum.StrEnum):
    """What a test's outcomes on the two kernels show."""

    FAILS = "failed with the series"
    BASE_TROUBLE = "meets the same trouble in the kernel with and without the series"
    SKIPPED = "skipped with the series"
    PROVES = "fails without the series, and passes with it"
    NEEDS_SERIES = "does not build without the series, and passes with it"
    GUARDS = "guards existing behaviour"
    PASSES_ANYWAY = "passes without the series too, so proves nothing of it"
    FALSE_GUARD = "is marked as a guard, but fails without the series"
    UNCOMPARED = "did not run without the series, so proves nothing of it"


DOUBTFUL = Meaning.PASSES_ANYWAY, Meaning.FALSE_GUARD, Meaning.UNCOMPARED
PASSING = Meaning.PROVES, Meaning.GUARDS, *DOUBTFUL


def rows(comparison: Comparison) -> list[TestRow]:
    return list(map(_test_row, _tests(comparison)))


def judge(comparison: Comparison, series: str, *, boot_failed: bool) -> Check:
    """With `boot_failed`, trouble at boot has failed the review already."""

    def having(*meanings: Meaning) -> list[Row]:
        return [row for row in _tests(comparison) if _meaning(row) in meanings]

    failed, skipped, doubtful = having(Meaning.FAILS), having(Meaning.SKIPPED), having(*DOUBTFUL)
    proofs = len(having(Meaning.PROVES))
    reason = f"{len(having(*PASSING))} passed, of which {proofs} fail without the series"
    reason += f"; {len(skipped)} skipped" if skipped else ""

    if failed:
        reason = f"{len(failed)} failed; {reason}"
        return Check(NAME, Status.FAILED, reason, _findings(failed + doubtful), Culprit.SERIES)
    for row in comparison.rows:  # No test failed, so this is the boot, or came after the last test.
        if row.change.blames_series and row.after and not (boot_failed and row.name == BOOT):
            reason = f"{row.name}: {row.reason}"
            return Check(NAME, Status.FAILED, reason, evidence(row.after), Culprit.SERIES)
    if spoiled := having(Meaning.BASE_TROUBLE):
        reason = f"{len(spoiled)} met trouble that the base has too; {reason}"
        return Check(NAME, Status.NOT_RUN, reason, _findings(spoiled), Culprit.BASE)
    if comparison.after.worst.outcome.lost:
        reason = f"the base's guest is lost too: {comparison.after.worst.reason}"
        return Check(NAME, Status.NOT_RUN, reason, at_fault=Culprit.BASE)
    if not comparison.after.tests:
        reason = f"no test ran its code: none is near it, or marked series({series!r})"
        return Check(NAME, Status.WARNED, reason)
    if not comparison.after.passed_in_guest:
        return Check(
            NAME, Status.WARNED, f"no test passed in the guest; {reason}", _findings(skipped)
        )
    allowed = tuple(Finding(f"allowed: {headline}") for headline in comparison.after.allowed)
    status = Status.WARNED if doubtful or not proofs else Status.PASSED
    return Check(NAME, status, reason, _findings(doubtful + skipped) + allowed)


def _tests(comparison: Comparison) -> list[Row]:
    by_name = {row.name: row for row in comparison.rows}
    return [by_name[test.name] for test in comparison.after.tests]


def _meaning(row: Row) -> Meaning:
    before, after = row.before, row.after
    assert after
    if after.outcome.bad:
        same = after.outcome.trouble and not after.failed_itself and not row.change.blames_series
        return Meaning.BASE_TROUBLE if same and after.signatures else Meaning.FAILS
    if after.outcome is Outcome.SKIPPED:
        return Meaning.SKIPPED
    if not before or before.outcome is Outcome.SKIPPED:
        return Meaning.UNCOMPARED
    if before.outcome.bad:
        return Meaning.FALSE_GUARD if after.guard else Meaning.PROVES
    return Meaning.GUARDS if after.guard else Meaning.PASSES_ANYWAY


def _test_row(row: Row) -> TestRow:
    assert row.after
    file, _, test = row.name.partition("::")
    meaning = _meaning(row)
    return TestRow(
        name=f"{PurePosixPath(file).stem}::{test}",
        before=_word(row.before.outcome) if row.before else "not run",
        after=_word(row.after.outcome),
        guard=row.after.guard,
        meaning=meaning if meaning in PASSING else f"{meaning}: {row.reason}",
    )


def _findings(chosen: Iterable[Row]) -> tuple[Finding, ...]:
    return tuple(Finding(f"{test.name} {test.meaning}") for test in map(_test_row, chosen))


def _word(outcome: Outcome) -> str:
    return str(Outcome.FAILED if outcome.bad else outcome)
