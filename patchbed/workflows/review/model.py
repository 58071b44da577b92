"""What a review finds. review.json is this, field for field."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field, replace


class Status(enum.StrEnum):
    """From the worst to the best."""

    FAILED = "failed"
    NOT_RUN = "not run"
    WARNED = "warned"
    PASSED = "passed"


class Culprit(enum.StrEnum):
    """Whose fault it is that a check failed or could not be run."""

    HOST = "host"
    BASE = "base"
    SERIES = "series"


@dataclass(frozen=True)
class Finding:
    text: str
    file: str = ""
    line: int = 0  # in the file as the patch leaves it

    def __str__(self) -> str:
        place = ":".join(map(str, filter(None, [self.file, self.line])))
        return f"{place}: {self.text}" if place else self.text


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    reason: str
    findings: tuple[Finding, ...] = ()
    at_fault: Culprit | None = None  # for every check that failed or was not run
    advice: str = ""  # What the reviewer can do about it. reply.txt leaves it out.


class _HasChecks:
    checks: list[Check]

    def add(self, check: Check) -> None:
        """One of the same name takes it in, and gets the worse of the two statuses."""
        for index, old in enumerate(self.checks):
            if old.name == check.name:
                worse = min(old, check, key=lambda one: list(Status).index(one.status))
                reason = ". ".join(dict.fromkeys([old.reason, check.reason]))
                findings = old.findings + check.findings
                self.checks[index] = replace(worse, reason=reason, findings=findings)
                return
        self.checks.append(check)


@dataclass
class PatchReview(_HasChecks):
    """One patch and its checks. A check that does not apply to the patch is left out."""

    number: int
    subject: str
    author: str
    message: str
    diff: str
    checks: list[Check] = field(default_factory=list)
    coverage: dict[str, dict[int, int]] = field(default_factory=dict)  # file, added line, runs


@dataclass(frozen=True)
class TestRow:
    __test__ = False

    name: str
    before: str  # passed, failed, skipped or not run
    after: str
    guard: bool
    meaning: str


@dataclass(frozen=True)
class BaseTree:
    """What the series was applied to, in terms that mean the same on any machine."""

    version: str  # from its Makefile, such as 6.12.0-rc3
    commit: str = ""  # A tarball or a plain folder has none.
    series: tuple[str, ...] = ()  # those that the reviewed series stacks on
    declared_commit: str = ""  # the base-commit that the series names

    def __str__(self) -> str:
        text = f"Linux {self.version}"
        text += f" (commit {self.commit[:12]})" if self.commit else ""
        text += f", with {' and '.join(self.series)}" if self.series else ""
        if self.declared_commit and not self.commit.startswith(self.declared_commit):
            text += f", and not on its base-commit {self.declared_commit[:12]}"
        return text


@dataclass
class Review(_HasChecks):
    series: str
    version: int
    subject: str
    message_id: str
    base: str  # the tree, in words that may name a local path
    remark: str
    patches: list[PatchReview]
    checks: list[Check] = field(default_factory=list)  # of the series as a whole
    tests: list[TestRow] = field(default_factory=list)
    tested_on: str = ""
    range_diff: str = ""
    previous_version: int | None = None
    tests_ran_added_code: bool = False  # in every patch that adds any
    base_tree: BaseTree | None = None

    def all_checks(self) -> Iterator[tuple[str, Check]]:
        """Each check, after its patch (such as "2/5") or the word "series"."""
        for patch in self.patches:
            for check in patch.checks:
                yield f"{patch.number}/{len(self.patches)}", check
        for check in self.checks:
            yield "series", check

    def to_look_at(self) -> list[tuple[str, Check]]:
        """All that did not pass, the worst first."""
        found = [pair for pair in self.all_checks() if pair[1].status is not Status.PASSED]
        return sorted(found, key=lambda pair: list(Status).index(pair[1].status))

    def count(self, status: Status) -> int:
        return sum(check.status == status for _, check in self.all_checks())

    @property
    def verdict(self) -> str:
        worst = next(status for status in Status if self.count(status))
        return "incomplete" if worst == Status.NOT_RUN else worst.value

    @property
    def ok(self) -> bool:
        """What was not checked has not passed."""
        return not (self.count(Status.FAILED) or self.count(Status.NOT_RUN))

    @property
    def tested(self) -> bool:
        """Whether a Tested-by would be true."""
        return self.tests_ran_added_code and self.ok


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
