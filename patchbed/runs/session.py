"""The record of one run of a suite: which tests were chosen, and what has become of them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from patchbed.kbuild.kernel import Kernel
from patchbed.runs.journal import Journal
from patchbed.runs.report import AFTER, BOOT, Case, Report


@dataclass
class Session:
    """Every suite's cases come in here, so `only`, the budget and the journal hold for all."""

    kernel: Kernel
    only: Sequence[str] | None = None  # the names of the tests to run, if not all
    strict: bool = True  # whether it is an error if the user named a test that the kernel lacks
    journal: Journal = field(default_factory=Journal)
    budget: float = math.inf
    exitfirst: bool = False
    on_case: Callable[[Case], object] = lambda _: None
    boot: Case = field(default_factory=lambda: Case(BOOT))
    after: Case = field(default_factory=lambda: Case(AFTER))
    _offered: dict[str, bool] = field(default_factory=dict)  # each test, and whether it is chosen
    _failed: bool = False

    def wants(self, test: str) -> bool:
        return self.only is None or test in self.only

    def choose(self, tests: Iterable[str]) -> list[str]:
        """Note that the suite has these tests, and return those that this run is for."""
        offered = {test: self.wants(test) for test in tests}
        self._offered |= offered
        return [test for test, chosen in offered.items() if chosen]

    def leave_out(self, tests: Iterable[str]) -> None:
        """Note that the suite has these tests, but that they are not meant for this kernel."""
        self._offered |= dict.fromkeys(tests, False)

    def has(self, test: str) -> bool:
        """Tell whether a test has run, now or in the run that is being resumed."""
        return test in self.journal.tests

    def record(self, case: Case, *, announce: bool = True) -> None:
        self._offered[case.name] = True
        if case.outcome.bad:
            self._failed = True
        self.journal.add(case)
        if announce:
            self.on_case(case)

    def note(self, boot: Case | None = None, after: Case | None = None) -> None:
        """Add what a guest's kernel said outside the tests."""
        if boot:
            self.boot = self.boot.merged(boot) if self.boot != Case(BOOT) else boot
        if after:
            self.after = self.after.merged(after)

    @property
    def seconds_left(self) -> float:
        return self.budget - sum(case.seconds for case in list(self.journal.tests.values()))

    @property
    def over(self) -> bool:
        """Whether no further test may begin."""
        return self.seconds_left <= 0 or (self.exitfirst and self._failed)

    def report(self, suite: str) -> Report:
        chosen = [test for test, is_chosen in self._offered.items() if is_chosen]
        return Report(
            self.kernel,
            suite,
            self.boot,
            tuple(self.journal.tests[test] for test in chosen if self.has(test)),
            self.journal.close(self.after),
            not_run=tuple(test for test in chosen if not self.has(test)),
            left_out=tuple(test for test, is_chosen in self._offered.items() if not is_chosen),
        )
