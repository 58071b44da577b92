"""A series' tests: they must pass with it, and they show something only if they fail without."""

from patchbed.suites.guest_tests.results import Case, Results
from patchbed.workflows.review.model import Check, Finding, Status, TestRow, counted

NAME = "tests"
PROVES = "fails without the series, and passes with it"
GUARDS = "guards existing behaviour"


def compare(before: Results, after: Results) -> list[TestRow]:
    earlier = {case.name: case.outcome for case in before.cases if not before.broken()}
    return [_row(case, earlier.get(case.name, "not run")) for case in after.cases]


def _row(case: Case, before: str) -> TestRow:
    if case.outcome != "passed":
        meaning = f"{case.outcome} with the series: {case.message}"
    elif before == "passed":
        meaning = GUARDS if case.guard else "passes without the series too, so proves nothing of it"
    elif before == "failed":
        meaning = "is marked as a guard, but fails without the series" if case.guard else PROVES
    else:
        meaning = "did not run without the series, so proves nothing of it"
    return TestRow(case.name, before, case.outcome, case.guard, meaning)


def judge(rows: list[TestRow], after: Results) -> Check:
    def about(chosen: list[TestRow]) -> tuple[Finding, ...]:
        return tuple(Finding(f"{row.name} {row.meaning}") for row in chosen)

    passed = [row for row in rows if row.after == "passed"]
    failed = [row for row in rows if row.after == "failed"]
    skipped = [row for row in rows if row.after == "skipped"]
    doubtful = [row for row in passed if row.meaning not in (PROVES, GUARDS)]
    proofs = sum(row.meaning == PROVES for row in rows)
    reason = f"{len(passed)} passed, of which {proofs} fail without the series"
    reason += f"; {len(skipped)} skipped" * bool(skipped)

    if failed:
        return Check(
            NAME, Status.FAILED, f"{len(failed)} failed; {reason}", about(failed + doubtful)
        )
    if not passed:
        return Check(
            NAME, Status.NOT_RUN, f"{counted(len(rows), 'test')}, all skipped", about(rows)
        )
    if error := after.error():  # Such as a kernel report that xfail would have hidden.
        return Check(NAME, Status.FAILED, str(error).partition(". Results")[0])
    status = Status.WARNED if doubtful or not proofs else Status.PASSED
    return Check(NAME, status, reason, about(doubtful + skipped))
