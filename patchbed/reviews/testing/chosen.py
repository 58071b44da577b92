"""Some tests that a plan has chosen, and how each kernel of the review gets them."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from patchbed.arch import Arch
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kconfig.config_files import ConfigFile
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.suite import Suite


class Meaning(enum.StrEnum):
    """What a test's outcomes on the two kernels show."""

    FAILS = "failed with the series"
    BASE_TROUBLE = "meets the same kernel warning with and without the series"
    SKIPPED = "skipped with the series"
    PROVES = "fails without the series, and passes with it"
    NEEDS_SERIES = "does not build without the series, and passes with it"
    GUARDS = "guards existing behaviour"
    PASSES_ANYWAY = "passes without the series too, so proves nothing of it"
    FALSE_GUARD = "is marked as a guard, but fails without the series"
    UNCOMPARED = "did not run without the series, so proves nothing of it"


DOUBTFUL = Meaning.PASSES_ANYWAY, Meaning.FALSE_GUARD, Meaning.UNCOMPARED


class Chosen(ABC):
    check: str  # the name of the check that they belong to
    label: str  # It is unique in a plan, and names their results' directory.
    why: str  # which tests these are, and why they were chosen
    subject = ""  # a word for them, if their check's name is not enough
    own = False  # The series adds or changes some of them.
    budgeted = False  # They are only near the series, and a review can do without some of them.
    limit = 0  # the seconds after which each test is ended at first, if they are budgeted
    expected = True  # If not, there is most likely no such test, and nothing is built ahead for it.
    sources: Sequence[str] = ()  # the files that must be compiled into the kernel
    unplanned: Sequence[str] = ()  # tests that are near too, but would not fit in the budget
    flags: Sequence[str] = ()  # of `review`, if the user has asked for these tests

    def config(self, arch: Arch) -> Sequence[ConfigFile]:
        return ()

    @abstractmethod
    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> Suite:
        """Return a suite that has the chosen tests of both kernels."""

    def to_compare(self, after: Report) -> Sequence[str] | None:
        """Return the tests that the base must run too, or None for all."""
        return None

    def needs_old_copy(self) -> bool:
        """Tell whether the base's copy of the tests may differ from the series' own."""
        return True

    def files_read(self, suite: Suite, report: Report) -> Sequence[str]:
        """Return the series' files that building and running these tests has read."""
        return ()

    def absent(self, before: Report, after: Report) -> Sequence[str]:
        """Return what the plan has asked for, and the kernels turned out not to have."""
        return ()

    def is_near(self, absent: str) -> bool:
        """Tell whether something that absent() gave is only near the series, and not its own."""
        return False

    def is_edited(self, test: str) -> bool:
        """Tell whether the series adds, changes or deletes the code of a test."""
        return False

    def own_tests(self, report: Report) -> Mapping[str, Sequence[Case]]:
        """Return each test that the series adds or changes, with its cases."""
        return {}

    def without_change(self, builder: Builder, base: Build, patched: Build) -> Build:
        """Return a kernel with the series' tests and no other change. It may not build."""
        return base


def not_passing(report: Report) -> list[str]:
    """Return the tests that have anything but passes. Any test may cause what follows the last."""
    return [
        test.name
        for test in report.tests
        if report.after.outcome.bad
        or any(case.outcome is not Outcome.PASSED for case in (test, *test.subtests))
    ]


class Given(Chosen):
    """A suite that is not part of the tree, and so is the same for every kernel."""

    def __init__(
        self,
        check: str,
        label: str,
        why: str,
        suite: Suite,
        *,
        expected: bool = True,
        flags: Sequence[str] = (),
    ) -> None:
        self.check, self.label, self.why, self._suite = check, label, why, suite
        self.expected, self.flags = expected, flags

    def config(self, arch: Arch) -> Sequence[ConfigFile]:
        return self._suite.config

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> Suite:
        return self._suite

    def absent(self, before: Report, after: Report) -> Sequence[str]:
        return () if before.tests or after.tests else [self.why]
