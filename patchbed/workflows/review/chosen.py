"""Some of the tree's own tests that a review has chosen, and what their runs show."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kconfig.config_files import ConfigFile
from patchbed.run.comparison import Change, Comparison, Row
from patchbed.run.report import BOOT, Case, Outcome, Report
from patchbed.run.suite import Suite
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, TestRow
from patchbed.workflows.review.proof import DOUBTFUL, Meaning

WORSE = Change.BROKEN, Change.NEW_FAILING, Change.NOW_SKIPPED
WITHOUT: dict[str, str] = {
    Meaning.PROVES: "failed",
    Meaning.NEEDS_SERIES: "unbuilt",
    Meaning.PASSES_ANYWAY: "passed",
}


class Chosen(ABC):
    check: str  # the name of the check that they belong to
    label: str  # for their results' folder
    own: bool  # whether the series adds or changes any of them
    budgeted = False
    config: Sequence[ConfigFile] = ()
    sources: Sequence[str] = ()  # the files that must be compiled into the kernel

    @abstractmethod
    def describe(self, report: Report, budget: float) -> str:
        """Which tests these are."""

    @abstractmethod
    def suite(self, builder: Builder, kernel: Build) -> Suite | Check:
        """Or else a check that says why there is none."""

    @abstractmethod
    def own_tests(self, report: Report) -> Mapping[str, Sequence[Case]]:
        """Each test that the series adds or changes, with its cases."""

    @abstractmethod
    def without_change(self, builder: Builder, base: Build, patched: Build) -> Build:
        """A kernel with the series' tests and none of its other changes. May raise BuildFailed."""


def judge(chosen: Chosen, compared: Comparison, budget: float, *, boot_failed: bool) -> Check:
    """Of tests that the series leaves alone, only what it makes worse is reported."""
    after, remarkable = compared.after, (*WORSE, Change.FLAKY, Change.FAILING)
    rows = [
        row
        for row in compared.rows
        if (row.change in remarkable if chosen.own else _is_worse(row))
        and not (row.name == BOOT and (boot_failed or not row.change.blames_series))
    ]
    findings: list[Finding] = []
    for row in rows:
        trouble = row.after.trouble if row.after and row.change.blames_series else ""
        findings.append(Finding(f"{row.name} is {row.change}. {row.reason}\n{trouble}".strip()))
    reason = f"{chosen.describe(after, budget)}: {after}"
    if old := sum(row.change is Change.FAILING for row in compared.rows):
        reason += f" ({old} as on the base)"

    def check(status: Status, at_fault: Culprit | None = None) -> Check:
        return Check(chosen.check, status, reason, tuple(dict.fromkeys(findings)), at_fault)

    if any(row.change.blames_series for row in rows):
        return check(Status.FAILED, Culprit.SERIES)
    if chosen.own and any(test.outcome is Outcome.UNBUILT for test in after.tests):
        return check(Status.NOT_RUN, Culprit.BASE)  # It is so on both.
    if chosen.own and not after.passed_in_guest:
        findings += (Finding(f"{case.name}: {case.reason}") for case in after.leaves)
        return check(Status.NOT_RUN, Culprit.BASE if after.worst.outcome.bad else Culprit.HOST)
    return check(Status.WARNED if rows or not after.passed_in_guest else Status.PASSED)


def _is_worse(row: Row) -> bool:
    steady_before = not (row.before and row.before.outcome.bad)
    return row.change in WORSE or (row.change is Change.FLAKY and steady_before)


def proof(name: str, cases: Sequence[Case], without: Report | None) -> TestRow:
    """What one of the series' own tests shows. `without` is None if it does not build there."""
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
    return TestRow(
        name, "skipped" if any(outcomes) else "not run", "passed", False, Meaning.UNCOMPARED
    )


def _outcome(case: str, report: Report) -> Outcome | None:
    """Trouble in the kernel is put down to a whole test, and may have ended it early."""
    for test in report.tests:
        own = next((leaf.outcome for leaf in test.leaves if leaf.name == case), None)
        if own or case == test.name or case.startswith((f"{test.name}/", f"{test.name}.")):
            return test.outcome if test.outcome.trouble or (test.outcome.bad and not own) else own
    return None


def with_proof(check: Check, rows: Sequence[TestRow]) -> Check:
    doubtful = [row for row in rows if row.meaning in (*DOUBTFUL, Meaning.SKIPPED)]
    counts = Counter(WITHOUT.get(row.meaning, "not compared") for row in rows)
    said = ", ".join(f"{count} {word}" for word, count in counts.items())
    return dataclasses.replace(
        check,
        status=Status.WARNED if doubtful and check.status is Status.PASSED else check.status,
        reason=f"{check.reason}; without its other changes: {said}",
        findings=(*check.findings, *(Finding(f"{row.name} {row.meaning}") for row in doubtful)),
    )
