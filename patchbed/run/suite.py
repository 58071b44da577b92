"""What the runner needs to know of a kind of test. docs/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed.kbuild.kernel import Kernel
from patchbed.kconfig.config_files import ConfigFile
from patchbed.run.report import Case, Report
from patchbed.run.shell import Shell
from patchbed.settings import VmSettings

if TYPE_CHECKING:
    from patchbed.run.judge import Judge
    from patchbed.run.runner import Runner


@dataclass(frozen=True)
class Prepared:
    files: Mapping[str, Path] = field(default_factory=dict)  # by their names in the guest
    errors: Mapping[str, str] = field(default_factory=dict)  # of each test that does not compile
    modules: Mapping[Path, Path] = field(default_factory=dict)  # each .ko, and its source's folder


@dataclass(frozen=True)
class Choice:
    only: Sequence[str] | None = None  # the names of the tests to run, if not all
    strict: bool = True  # whether it is an error if the user named a test that the kernel lacks


class Needs:
    """What a suite asks of the kernel and the guest that it runs in."""

    config: Sequence[ConfigFile] = ()  # Where the kernel lacks these options, another is built.

    def guest_settings(self, kernel: Kernel, settings: VmSettings) -> VmSettings:
        return settings


class Suite(Needs, ABC):
    """Names its tests, prepares their files, and runs one of them in a guest.

    It knows nothing of booting, the kernel log or exit statuses. One suite serves many kernels.
    """

    name: str
    fresh_guest = True  # If not, it runs in the guest that earlier commands have left.

    @property
    def choice(self) -> object:
        """Plain values that tell this choice of tests from another, for resuming a run."""
        return self.name

    @abstractmethod
    def tests(self, kernel: Kernel) -> Sequence[str]:
        """The names of the chosen tests, as far as this kernel has them."""

    def check(self, kernel: Kernel) -> None:
        """Raise BadInput if the user named a test that this kernel does not have."""

    def prepare(self, kernel: Kernel, tests: Sequence[str]) -> Prepared:
        """Build what some tests need. The runner copies it to the folder in which they run."""
        return Prepared()

    def timeout(self, kernel: Kernel, test: str, settings: VmSettings) -> float | None:
        """Seconds after which the test counts as hung, or None if it may run for ever."""
        return settings.run_timeout

    @abstractmethod
    def run(self, test: str, shell: Shell) -> Case:
        """Run one test, and say what it made of itself. The judge adds what the kernel said."""


class ExternalSuite(Needs, ABC):
    """A suite whose framework has a loop of its own, such as pytest's, and calls the Judge."""

    name: str

    @abstractmethod
    def run_all(
        self, runner: "Runner", kernel: Kernel, choice: Choice, boot: "Callable[[], Judge]"
    ) -> Report:
        """Call `boot` once, before any test. It judges a first guest, or raises if it is lost."""


AnySuite = Suite | ExternalSuite
