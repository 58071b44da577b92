"""A series' tests: they must pass with it, and they show something only if they fail without."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed import files
from patchbed.errors import HostError
from patchbed.kernel.image import Kernel
from patchbed.review.model import Check, Finding, Status, TestRow, counted
from patchbed.settings import VmSettings
from patchbed.testing import results
from patchbed.testing.results import Case, Results
from patchbed.vm.machine import Machine
from patchbed.workspace import Workspace

NAME = "tests"
PROVES = "fails without the series, and passes with it"
GUARDS = "guards existing behaviour"


@dataclass(frozen=True)
class Tester:
    workspace: Workspace  # the review's own, so that the user's selection and guest stay
    settings: VmSettings
    series: str
    evidence: Path

    @contextmanager
    def running(self, kernel: Kernel, label: str, *arguments: str) -> Iterator[Results]:
        """Run the series' tests in a fresh guest, which lasts until the block ends."""
        place = self.workspace
        shutil.rmtree(place.results, ignore_errors=True)
        place.results.mkdir(parents=True)
        files.save(place.selection, kernel)
        files.save(place.vm_settings, self.settings)
        try:
            with (place.results / "pytest.log").open("wb") as log:
                outcome = results.run(place, [f"--series={self.series}", *arguments], output=log)
            shutil.copytree(place.results, self.evidence / label, dirs_exist_ok=True)
            yield outcome
        finally:
            Machine(place.vm).stop()

    def run(self, kernel: Kernel, label: str, *arguments: str) -> Results:
        with self.running(kernel, label, *arguments) as outcome:
            return outcome


def broken(outcome: Results) -> str | None:
    """Why a run says nothing about its kernel, if so."""
    if outcome.started():
        return None
    causes = (case.message for case in outcome.cases if case.status == HostError.status)
    return next(causes, "pytest could not run them: see pytest.log beside this report")


def compare(before: Results, after: Results) -> list[TestRow]:
    earlier = {case.name: case.outcome for case in before.cases if not broken(before)}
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
