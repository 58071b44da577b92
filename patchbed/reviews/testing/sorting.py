"""What each row of a comparison means for a review. docs/checks-tests.md has it as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result
from patchbed.reviews.testing import blame
from patchbed.reviews.testing.chosen import Chosen
from patchbed.runs.compare import OLD_COPY
from patchbed.runs.comparison import Change, Comparison, Row
from patchbed.runs.report import AFTER, BOOT, Case, Outcome

FEWEST_RUN = 3  # of the nearest tests of a collection. The others run if these are quick.
OUTSIDE_TESTS = {BOOT: "the boot", AFTER: "the kernel's log after the last test"}


@dataclass(frozen=True)
class OldCopy:
    """How the base's copy of the tests does on the series' kernel."""

    rows: Sequence[Row] = ()
    obstacle: str = ""  # what kept it from running there, as the end of a sentence about it

    @property
    def lost(self) -> list[Row]:
        return [row for row in self.rows if row.blames_series]

    def is_sound(self, test: str) -> bool:
        """Tell whether a test has run, and did no worse than on the base."""
        rows = [row for row in self.rows if row.test == test]
        return bool(rows) and not any(row.blames_series for row in rows)


@dataclass
class Sorted:
    failed: list[Row] = field(default_factory=list)
    unshown: dict[Finding, Culprit | None] = field(default_factory=dict)  # The review lacks these.
    warnings: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # on tests that the review can do without

    def result(self, chosen: Chosen, compared: Comparison, budget: int) -> Result:
        """Return the result for all but the failures."""
        after = compared.after
        reason = f"{chosen.why}: {after}"
        if old := sum(row.change is Change.FAILING for row in compared.rows):
            reason += f" ({old} as on the base)"
        reason += "".join(f"; {remark}" for remark in self.remarks)
        if chosen.unplanned:
            reason += f"; not planned, for a budget of {budget} s: {', '.join(chosen.unplanned)}"
        if self.unshown:
            advice = "Raise --budget." if after.not_run and chosen.budgeted else ""
            findings, at_fault = [*self.unshown, *self.warnings], next(iter(self.unshown.values()))
            return Result.not_run(reason, findings, at_fault=at_fault, advice=advice)
        if self.warnings or not after.passed_in_guest:
            return Result.warned(reason, self.warnings)
        return Result.passed(reason)


def sort(chosen: Chosen, compared: Comparison, old: OldCopy | None) -> Sorted:
    found, after = Sorted(), compared.after
    lost = (row for row in compared.rows if row.change is Change.NOW_SKIPPED)
    gone = {row.test for row in lost if row.name == row.test}  # Their cases need no word.
    for row in (one for one in compared.rows if one.after or one.test not in gone - {one.name}):
        is_edited = row.test not in (BOOT, AFTER) and chosen.is_edited(row.test)
        outcome = row.after and row.after.outcome
        if row.change is Change.NOW_SKIPPED and old:
            if old.is_sound(row.test):
                text = f"{row.name} is no longer run, though {OLD_COPY} of it still passes"
                found.warnings.append(Finding(text))
            elif not is_edited:
                found.failed.append(row)
        elif row.blames_series and compared.before.boot.outcome.lost and not is_edited:
            text = f"{row.name} {_said(row.after)}, and the base does not boot to be compared"
            found.unshown[Finding(text)] = Culprit.BASE
        elif row.blames_series:
            found.failed.append(row)
        elif row.change is Change.FLAKY and (row.before or not is_edited):
            found.warnings.append(finding(row))
        elif outcome is Outcome.UNBUILT and chosen.budgeted:
            found.remarks.append(f"{row.name} does not compile, nor on the base")
        elif outcome is Outcome.UNBUILT:
            found.unshown[Finding(f"{row.name} does not compile, nor on the base")] = Culprit.BASE
        elif is_edited and row.change in (Change.FLAKY, Change.FAILING):
            found.unshown[finding(row)] = None
        elif is_edited and row.change is Change.NEW and outcome is Outcome.SKIPPED:
            found.unshown[Finding(f"{row.name} is new, and {_said(row.after)}")] = Culprit.HOST

    if old and old.obstacle:
        found.unshown[Finding(f"{OLD_COPY} of the tests {old.obstacle}")] = None
    if old:
        own, failed = {row.name: row.after for row in compared.rows}, {r.name for r in found.failed}
        for row in (row for row in old.lost if not failed & {row.name, *(gone & {row.test})}):
            text = f"{row.name} passed on the base. With the series, {OLD_COPY} {_said(row.after)}"
            found.unshown[Finding(f"{text}, and its own copy {_said(own.get(row.name))}")] = None
        flaky = (row for row in old.rows if row.change is Change.FLAKY)
        found.warnings += (Finding(f"{OLD_COPY} of {finding(row).text}") for row in flaky)
    for test in after.not_run or (() if found.failed else chosen.absent(compared.before, after)):
        text = f"{test} was planned, and did not run"
        if chosen.budgeted and len(after.tests) + len(after.left_out) >= FEWEST_RUN:
            found.remarks.append(f"no time was left for {test}")
        elif chosen.is_near(test) and not after.not_run:
            found.warnings.append(Finding(text))
        else:
            found.unshown[Finding(text)] = Culprit.HOST
    if after.boot.outcome.lost and not found.failed:
        found.unshown[Finding(f"the guest for these tests: {after.boot.reason}")] = None
    elif (
        chosen.own and after.tests and not (after.passed_in_guest or found.failed or found.unshown)
    ):
        found.unshown |= {Finding(f"{one.name} {_said(one)}"): Culprit.HOST for one in after.leaves}
    return found


def outcomes(chosen: Chosen, compared: Comparison) -> str:
    """Count the results with the series, and tell what it has left broken and what it has fixed."""
    text = f"{chosen.subject}: {compared.after}".lstrip(": ")
    if old := sum(row.change is Change.FAILING for row in compared.rows):
        text += f", of which {old} {'fails' if old == 1 else 'fail'} on the base too"
    fixed = {row.test for row in compared.rows if row.change is Change.FIXED} - {*OUTSIDE_TESTS}
    return f"{text}, and it fixes {', '.join(sorted(fixed))}" if fixed else text


def finding(row: Row, patch: Patch | None = None) -> Finding:
    text = f"{OUTSIDE_TESTS.get(row.name, row.name)} is {row.change}"
    text += f": {reason}" if row.after and (reason := _reason(row.after)) else ""
    text += f" ({row.counts})" if row.counts and row.change is not Change.FAILING else ""
    return blame.finding(row.after, patch, text) if row.after else Finding(text)


def _said(case: Case | None) -> str:
    """Say what became of a case, as the end of a sentence about it."""
    if not case:
        return "is not run"
    verb = {Outcome.PASSED: "passes", Outcome.SKIPPED: "is skipped"}.get(case.outcome, "fails")
    return f"{verb} ({reason})" if (reason := _reason(case)) else verb


def _reason(case: Case) -> str:
    """Leave out a reason that only repeats the outcome."""
    return "" if case.reason == str(case.outcome) else case.reason
