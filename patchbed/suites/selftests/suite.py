"""What is the same for every kind of selftest."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from patchbed.suites.selftests.results import Result


@dataclass(frozen=True)
class Built:
    files: Mapping[str, Path]  # for the guest, by their names there
    errors: Mapping[str, str] = field(default_factory=dict)  # of the tests that do not compile


class Suite(Protocol):
    """The tests of one collection, in the tree of one kernel."""

    picks_subtests: bool

    @property
    def tests(self) -> Collection[str]: ...

    def build(self, tests: Collection[str]) -> Built: ...

    def command(self, test: str, subtests: Sequence[str]) -> str:
        """For a shell in the guest, in the folder with the built files."""

    def command_for_reasons(self, result: Result) -> str | None:
        """One that makes the skipped cases say why, if they have not."""

    def read(self, test: str, output: str, status: int | None) -> Result:
        """What the command's output means. There is no status if the guest was lost."""

    def source(self, test: str) -> str:
        """Its code, for telling what it wants of a kernel."""
