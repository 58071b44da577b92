"""The failure that a bisection follows: what is wrong at its bad end, and not at its good one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from patchbed.runs import comparison
from patchbed.runs.comparison import Comparison, Row
from patchbed.runs.matching import without_numbers
from patchbed.runs.report import AFTER, BOOT, Case, Outcome, Report
from patchbed.runs.symptoms import FAILURE, HANG, NO_PASS, UNBUILT, Symptom
from patchbed.source.bisection import Mark


@dataclass(frozen=True)
class Failure:
    good: Report
    rows: Sequence[Row]  # None at all if the bad end is no worse than the good one.

    @classmethod
    def between(cls, good: Report, bad: Report) -> "Failure":
        """The user asked about tests, so trouble at boot is followed only if there is no other."""
        rows = [row for row in comparison.compare([good], [bad]).rows if _symptoms(row)]
        return cls(good, [row for row in rows if row.test != BOOT] or rows)

    def mark(self, report: Report) -> tuple[Mark, str]:
        """Return what a report means to git, and why. Other trouble does not make a commit bad."""
        rows = comparison.compare([self.good], [report]).rows
        for row in rows:
            if row.after and any(_is_like(row, asked, _key) for asked in self.rows):
                return Mark.BAD, described(row.after)
        if report.boot.outcome.lost:
            return Mark.SKIP, described(report.boot)
        by_key, tests = {_key(row): row for row in rows}, {test.name: test for test in report.tests}
        for asked in self.rows:
            if (now := by_key.get(_key(asked))) and _hides(now, asked):
                return Mark.SKIP, described(now.after) if now.after else f"{now.name} did not run"
            test = tests.get(asked.test)
            unreached = not test or test.outcome.lost or test.outcome is Outcome.UNBUILT
            if not now and unreached and asked.test not in (BOOT, AFTER):
                return Mark.SKIP, f"{asked.name} did not run"
        if (worst := report.worst).outcome.bad:
            return Mark.GOOD, f"it has a different problem. {described(worst)}"
        return Mark.GOOD, str(report)

    def begins_in(self, compared: Comparison) -> bool:
        """Tell whether the later of two commits clearly has more of it than the earlier."""
        return any(_is_like(row, asked, _name) for row in compared.rows for asked in self.rows)

    def precedes(self, compared: Comparison) -> bool:
        """Tell whether the earlier of two commits has failed in such a case too."""
        names = set(map(_name, self.rows))
        return any(r.before and r.before.outcome.bad and _name(r) in names for r in compared.rows)


def described(case: Case) -> str:
    if case.name == BOOT:
        return f"at boot, {case.reason}"
    return case.reason if case.exit_status else f"{case.name}: {case.reason or case.outcome}"


def _symptoms(row: Row) -> set[Symptom]:
    """Return what is worse in a row, without the milder symptoms that merely follow from it."""
    implied = {NO_PASS, UNBUILT, *([FAILURE] if HANG in row.worse else [])}
    return {replace(symptom, line=None) for symptom in row.worse - implied}


def _key(row: Row) -> object:
    """A case's name at the good end, which stays the same where its own varies."""
    return (row.test, row.before.name) if row.before else _name(row)


def _name(row: Row) -> object:
    return row.test, without_numbers(row.name)


def _is_like(row: Row, asked: Row, key: Callable[[Row], object]) -> bool:
    """A report of the kernel may come during any test. A failure must be that of the same case."""
    shared = _symptoms(row) & _symptoms(asked)
    return any(symptom.is_report or key(row) == key(asked) for symptom in shared)


def _hides(row: Row, asked: Row) -> bool:
    """Tell whether a case skips or fails in another way, or has what may be the same report."""
    skips = not row.before and row.after and row.after.outcome is Outcome.SKIPPED
    return bool(skips or NO_PASS in row.worse or _forms(row) & _forms(asked))


def _forms(row: Row) -> set[str]:
    return {symptom.name.partition(" | ")[0] for symptom in row.worse if symptom.is_report}
