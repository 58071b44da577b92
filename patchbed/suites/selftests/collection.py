"""What is the same for every folder of tools/testing/selftests."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from patchbed.runs.report import Case, Outcome
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Prepared
from patchbed.settings import VmSettings
from patchbed.source.tree import Tree
from patchbed.suites.selftests.builder import SELFTESTS

BPF = "bpf"
TIMED_OUT = 124, 137  # the exit statuses of timeout(1), after SIGTERM and after SIGKILL


def collection_of(tree: Tree, file: str) -> str | None:
    """The innermost one that a file of the tree is in."""
    path = PurePosixPath(file)
    if not path.is_relative_to(SELFTESTS):
        return None
    folders = list(map(str, path.relative_to(SELFTESTS).parents))[:-1]
    if BPF in folders:
        return BPF
    makefiles = {name: f"{SELFTESTS}/{name}/Makefile" for name in folders}
    return next((n for n in folders if "lib.mk" in tree.repo.read(tree.id, makefiles[n])), None)


def within(limit: int | None, command: str) -> str:
    return f"timeout --kill-after=10 {limit} {command}" if limit else command


def timed_out(test: str, seconds: int | None, log: str) -> Case:
    return Case(test, Outcome.HUNG, f"it did not end within its timeout of {seconds} s", log)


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

    @property
    def own_timeout(self) -> int:
        """The seconds after which its own runner ends a test, or 0 if that never does."""
        return 0

    @abstractmethod
    def made_of(self, files: Collection[str]) -> list[str]:
        """The tests that any of these files of the tree goes into."""

    @abstractmethod
    def build(self, tests: Collection[str]) -> Prepared: ...

    @abstractmethod
    def timeout(self, settings: VmSettings) -> float:
        """Seconds after which one of its tests counts as hung."""

    @abstractmethod
    def run(self, test: str, subtests: Sequence[str], shell: Shell, limit: int | None) -> Case:
        """With a `limit`, the test is ended after so many seconds, and the guest lives on."""

    @abstractmethod
    def source(self, test: str) -> str:
        """A test's code, from which the options that it needs are guessed."""
