"""What came of running a suite on a kernel."""

import enum
from collections import Counter
from dataclasses import dataclass, replace

from patchbed.kbuild.kernel import Kernel

BOOT, AFTER = "boot", "after the last test"  # the names of the first case and the last


class Outcome(enum.IntEnum):
    """From the best to the worst."""

    PASSED = enum.auto()
    SKIPPED = enum.auto()
    UNBUILT = enum.auto()  # The test does not compile.
    FAILED = enum.auto()
    KERNEL_REPORT = enum.auto()  # a WARN, an oops or the like, or a taint flag that one sets
    HUNG = enum.auto()
    CRASHED = enum.auto()  # the guest, not the test's process

    @property
    def bad(self) -> bool:
        return self > Outcome.SKIPPED

    @property
    def trouble(self) -> bool:
        """Whether the guest is unfit for another test."""
        return self >= Outcome.KERNEL_REPORT

    @property
    def lost(self) -> bool:
        return self >= Outcome.HUNG

    def __str__(self) -> str:
        """The word for it in all output. A kernel report fails its test."""
        return "failed" if self is Outcome.KERNEL_REPORT else self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


@dataclass(frozen=True)
class Site:
    """The line of the source that a kernel report came from. Its signature leaves the line out."""

    signature: str
    file: str
    line: int


@dataclass(frozen=True)
class Case:
    """One outcome and its evidence. A suite fills in the first fields, and the judge the rest."""

    name: str
    outcome: Outcome = Outcome.PASSED
    reason: str = ""  # One line. A test has none if its subtests account for its outcome.
    log: str = ""  # what the test printed
    subtests: tuple["Case", ...] = ()
    options: tuple[str, ...] = ()  # CONFIG_X=y, for each option that it seems to lack
    exit_status: int = 0  # of a user's command, to be passed on as patchbed's own
    in_guest: bool = True  # pytest also runs tests that never ask for the guest.
    guard: bool = False  # It is expected to pass without its series too.
    properties: tuple[tuple[str, str], ...] = ()  # for JUnit
    seconds: float = 0
    whole_log: str = ""  # the path of a file with all that it printed, if `log` is only a part

    trouble: str = ""  # the kernel's reports, or how the guest was lost
    signatures: tuple[str, ...] = ()  # of those reports, which tell one kind from another
    failed_too: bool = False  # Beside the kernel's trouble, the test itself failed.
    allowed: tuple[str, ...] = ()  # the headlines of the reports that --allow-report accepted
    sites: tuple[Site, ...] = ()  # of those reports that name a line
    stable_names: bool = False  # Its subtests are named alike, whatever their results are.

    @property
    def failed_itself(self) -> bool:
        return self.failed_too or self.outcome is Outcome.FAILED

    @property
    def leaves(self) -> tuple["Case", ...]:
        """What is counted: the subtests, and the test itself if they do not explain it."""
        return (*self.subtests, self) if self.reason or not self.subtests else self.subtests

    def with_distinct_subtests(self) -> "Case":
        """Number those that share a name, which a comparison would take for reruns of one."""
        seen, subtests = Counter[str](), []
        for subtest in self.subtests:
            seen[subtest.name] += 1
            number = f" ({seen[subtest.name]})" if seen[subtest.name] > 1 else ""
            subtests.append(replace(subtest, name=subtest.name + number))
        return replace(self, subtests=tuple(subtests))

    def merged(self, later: "Case") -> "Case":
        """This case with more evidence. The worse outcome wins, and gives the reason."""
        worse = later if later.outcome > self.outcome else self
        repeated = bool(later.signatures) and {*later.signatures} <= {*self.signatures}
        repeated = repeated and {*later.sites} <= {*self.sites}
        more_trouble = "" if repeated and worse is self else later.trouble
        return replace(
            self,
            outcome=worse.outcome,
            reason=worse.reason,
            log=self.log + later.log,
            seconds=self.seconds + later.seconds,
            trouble="\n\n".join(filter(None, [self.trouble, more_trouble])),
            signatures=tuple(dict.fromkeys(self.signatures + later.signatures)),
            sites=tuple(dict.fromkeys(self.sites + later.sites)),
            failed_too=worse.outcome.trouble and (self.failed_itself or later.failed_itself),
            allowed=tuple(dict.fromkeys(self.allowed + later.allowed)),
        )


@dataclass(frozen=True)
class Report:
    kernel: Kernel
    suite: str | None  # None if the kernel was only booted
    boot: Case
    tests: tuple[Case, ...] = ()
    after: Case = Case(AFTER)
    # The chosen tests that were never begun, because of the budget, exitfirst or a lost guest.
    not_run: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # the tests that the suite has, but that were not chosen

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.boot, *self.tests, self.after

    @property
    def counted(self) -> tuple[Case, ...]:
        """The cases that output shows. A clean boot and a clean end are no tests that passed."""
        first = [self.boot] if self.boot.outcome.bad else []
        last = [self.after] if self.after.outcome.bad else []
        return *first, *self.tests, *last

    @property
    def leaves(self) -> list[Case]:
        return [leaf for case in self.counted for leaf in case.leaves]

    @property
    def worst(self) -> Case:
        """The first of the cases with the worst outcome."""
        return max([*self.leaves, *self.cases], key=lambda case: case.outcome)

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(str(leaf.outcome) for leaf in self.leaves)
        return {str(outcome): found[str(outcome)] for outcome in Outcome}

    @property
    def passed_in_guest(self) -> bool:
        return any(leaf.outcome is Outcome.PASSED and leaf.in_guest for leaf in self.leaves)

    @property
    def allowed(self) -> list[str]:
        return list(dict.fromkeys(headline for case in self.cases for headline in case.allowed))

    def __str__(self) -> str:
        return ", ".join(f"{n} {word}" for word, n in self.counts.items() if n) or "no test ran"
