"""What came of running selftests."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from patchbed.build.kernel import Build
from patchbed.errors import CheckFailed, Error, GuestLost, HostError


class Outcome(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    UNBUILT = "unbuilt"
    CRASHED = "crashed"  # the guest, not the test's process
    HUNG = "hung"

    @property
    def bad(self) -> bool:
        return self not in (Outcome.PASSED, Outcome.SKIPPED)


@dataclass(frozen=True)
class Result:
    name: str  # TEST, or TEST/SUBTEST
    outcome: Outcome
    reason: str = ""  # One line. A test has none if its subtests account for its outcome.
    log: str = ""
    subtests: tuple["Result", ...] = ()
    trouble: str = ""  # what the kernel reported meanwhile, or how the guest was lost
    options: tuple[str, ...] = ()  # CONFIG_X=y for each that it seems to want
    seconds: float = 0

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Result":
        saved["outcome"] = Outcome(saved["outcome"])
        saved |= {name: tuple(saved[name]) for name in ("subtests", "options")}
        return cls(**saved)

    @property
    def cases(self) -> tuple["Result", ...]:
        """What is counted: the subtests, and the test itself if they do not tell it all."""
        return (*self.subtests, self) if self.reason or not self.subtests else self.subtests

    def explained_by(self, rerun: "Result") -> "Result":
        """With a second run's reasons for what both skipped, and any trouble that it met."""
        told = {case.name: case for case in rerun.cases if case.outcome == Outcome.SKIPPED}

        def explained(case: Result) -> Result:
            return told.get(case.name, case) if case.outcome == Outcome.SKIPPED else case

        if rerun.trouble:
            return replace(self, outcome=rerun.outcome, reason=rerun.reason, trouble=rerun.trouble)
        if self.subtests:
            return replace(self, subtests=tuple(map(explained, self.subtests)))
        return explained(self)


@dataclass(frozen=True)
class Results:
    kernel: Build
    collection: str
    tests: tuple[Result, ...]

    @property
    def cases(self) -> list[Result]:
        return [case for test in self.tests for case in test.cases]

    @property
    def counts(self) -> dict[Outcome, int]:
        found = Counter(case.outcome for case in self.cases)
        return {outcome: found[outcome] for outcome in Outcome}

    @property
    def passed(self) -> int:
        return self.counts[Outcome.PASSED]

    @property
    def options(self) -> list[str]:
        return list(dict.fromkeys(option for test in self.tests for option in test.options))

    def __str__(self) -> str:
        return ", ".join(f"{n} {outcome}" for outcome, n in self.counts.items() if n) or "none ran"

    def error(self) -> Error | None:
        """Why this is not a success, unless it is."""
        counts = self.counts
        if counts[Outcome.CRASHED] or counts[Outcome.HUNG]:
            return GuestLost(f"the guest crashed or hung: {self}")
        if counts[Outcome.FAILED]:
            return CheckFailed(str(self))
        if counts[Outcome.UNBUILT]:
            return HostError(f"not all tests could be built: {self}")
        if not self.passed:
            return CheckFailed(f"no test passed, which is not a success: {self}")
        return None
