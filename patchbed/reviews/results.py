"""What a check finds."""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from patchbed.runs.report import Case

SERIES = 0  # in place of a patch's number


class Status(enum.StrEnum):
    """From the worst to the best."""

    FAILED = "failed"
    NOT_RUN = "not run"
    WARNED = "warned"
    PASSED = "passed"
    MOOT = "moot"  # The check turned out to have nothing to look at. No report shows it.


class Culprit(enum.StrEnum):
    """Whose fault it is that a check failed or could not be run."""

    HOST = "host"  # This includes all that patchbed cannot do.
    BASE = "base"
    SERIES = "series"


@dataclass(frozen=True)
class Finding:
    text: str
    file: str = ""
    line: int = 0  # in the file as the patch leaves it
    detail: str = field(default="", compare=False)  # the tool's own lines, with their context

    def __str__(self) -> str:
        place = ":".join(map(str, filter(None, [self.file, self.line])))
        return f"{place}: {self.text}" if place else self.text

    @property
    def in_full(self) -> str:
        return self.detail or str(self)


@dataclass(frozen=True)
class TestRow:
    """One of the series' own tests, without the series' other changes and with them."""

    __test__ = False

    name: str
    before: str  # passed, failed, skipped or not run
    after: str
    guard: bool
    meaning: str


@dataclass(frozen=True)
class Passing:
    """The tests of one suite that pass with the series. Coverage and mutation run them again."""

    label: str  # of the suite in the plan
    cases: tuple[Case, ...]  # of that run: the boot, the tests, and the wait after them
    only: list[str] | None  # None: all that the suite has


@dataclass(frozen=True)
class Result:
    status: Status
    reason: str  # one line
    findings: tuple[Finding, ...] = ()
    at_fault: Culprit | None = None  # None for a check that was not run blames nobody.
    advice: str = ""  # What the reviewer can do about it. reply.txt leaves it out.
    is_local: bool = False  # It concerns only the reviewer's set-up, so reply.txt leaves it out.

    # How to see the findings again. The engine fills in what a check leaves empty.
    command: str = ""  # for a shell, in a checkout that has the patch
    compiler: str = ""  # the first line of its --version
    config: str = ""  # a file among the results, from Context.keep()
    log: str = ""  # likewise

    # The engine fills these in. A check of the series may put a result on one patch.
    check: str = ""
    patch: int | None = None
    target: str = ""  # what it was compiled for, such as "x86_64 gcc"
    blocked_by: str = ""  # such as "1/3": the patch whose own failure kept the check from running

    # Evidence, for the verdict, the reports and later checks.
    read: tuple[str, ...] = ()  # the files in which it would have found a syntax error
    kernel: Mapping[str, str] = field(
        default_factory=dict
    )  # the name and image of the one it booted
    tests: tuple[TestRow, ...] = ()
    passing: Passing | None = None
    outcomes: str = ""  # of the tests that it ran, such as "12 passed, 1 skipped"
    coverage: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # file, line, runs
    ran_code: bool = False  # A passing test has run what the patch changes.
    range_diff: str = ""

    @classmethod
    def passed(cls, reason: str, findings: Iterable[Finding] = ()) -> Self:
        return cls(Status.PASSED, reason, tuple(findings))

    @classmethod
    def warned(cls, reason: str, findings: Iterable[Finding] = (), *, advice: str = "") -> Self:
        return cls(Status.WARNED, reason, tuple(findings), advice=advice)

    @classmethod
    def failed(cls, reason: str, findings: Iterable[Finding] = ()) -> Self:
        return cls(Status.FAILED, reason, tuple(findings), Culprit.SERIES)

    @classmethod
    def not_run(
        cls,
        reason: str,
        findings: Iterable[Finding] = (),
        *,
        at_fault: Culprit | None = Culprit.HOST,
        advice: str = "",
    ) -> Self:
        return cls(Status.NOT_RUN, reason, tuple(findings), at_fault, advice)

    @classmethod
    def moot(cls, reason: str) -> Self:
        return cls(Status.MOOT, reason)

    @property
    def ok(self) -> bool:
        return self.status not in (Status.FAILED, Status.NOT_RUN)

    @property
    def files(self) -> list[str]:
        """Those that its findings are in."""
        return list(dict.fromkeys(found.file for found in self.findings if found.file))

    def for_reviewer(self) -> Self:
        return replace(self, is_local=True)

    def having_read(self, files: Iterable[str]) -> Self:
        return replace(self, read=(*self.read, *files))


def worst(results: Iterable[Result]) -> Result:
    return min(results, key=lambda result: list(Status).index(result.status))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
