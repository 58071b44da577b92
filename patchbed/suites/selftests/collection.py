"""What is the same for every folder of tools/testing/selftests."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from patchbed.run.report import Case
from patchbed.run.shell import Shell
from patchbed.run.suite import Prepared
from patchbed.settings import VmSettings


class SelftestCollection(ABC):
    """The tests of one collection, in the tree of one kernel."""

    picks_subtests = False

    @property
    @abstractmethod
    def tests(self) -> Collection[str]: ...

    @property
    def packages(self) -> Sequence[str]:
        """Those of Debian's that it needs, beyond what every guest has."""
        return ()

    @abstractmethod
    def build(self, tests: Collection[str]) -> Prepared: ...

    @abstractmethod
    def timeout(self, settings: VmSettings) -> float:
        """Seconds after which one of its tests counts as hung."""

    @abstractmethod
    def run(self, test: str, subtests: Sequence[str], shell: Shell) -> Case: ...

    @abstractmethod
    def source(self, test: str) -> str:
        """A test's code, from which the options that it needs are guessed."""
