"""What the runner needs to know of a kind of test. docs/api.md shows how to add one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed.errors import BadInput
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kconfig.config_files import ConfigFile
from patchbed.runs.report import Case
from patchbed.runs.shell import Shell
from patchbed.settings import VmSettings

if TYPE_CHECKING:
    from patchbed.kbuild.builder import Builder
    from patchbed.runs.runner import Runner
    from patchbed.runs.session import Session


@dataclass(frozen=True)
class Prepared:
    files: Mapping[str, Path] = field(default_factory=dict)  # by their names in the guest
    errors: Mapping[str, str] = field(default_factory=dict)  # of each test that does not compile
    modules: Mapping[Path, Path] = field(default_factory=dict)  # each .ko, and its source's folder


@dataclass(frozen=True)
class OldTests:
    kernel: Build  # It has the series' code, and the base's copy of the tests.
    edited: Sequence[str] | None = None  # the tests that the series changes. None: it may be any.


class Suite:
    """Names its tests, prepares their files, and runs one of them in a guest.

    It knows nothing of booting, the kernel log or exit statuses. One suite serves many kernels.
    Most suites define only `name`, tests() and run().
    """

    name: str
    config: Sequence[ConfigFile] = ()  # Where the kernel lacks these options, another is built.
    fresh_guest = True  # If not, it runs in the guest that earlier commands have left.

    @property
    def choice(self) -> object:
        """Plain values that tell this choice of tests from another, for resuming a run."""
        return self.name

    def tests(self, kernel: Kernel) -> Sequence[str]:
        """Return the names of the chosen tests, as far as they are known before a boot."""
        return []

    def guest_settings(self, kernel: Kernel, settings: VmSettings) -> VmSettings:
        """Return the settings with what the tests need of the guest, such as packages."""
        return settings

    def check(self, kernel: Kernel) -> None:
        """Raise BadInput if the user named a test that this kernel does not have."""

    def prepare(self, kernel: Kernel, tests: Sequence[str]) -> Prepared:
        """Build what some tests need. The runner copies it to the folder in which they run."""
        return Prepared()

    def timeout(self, kernel: Kernel, test: str, settings: VmSettings) -> float | None:
        """Seconds after which the test counts as hung, or None if it may run for ever."""
        return settings.run_timeout

    def run(self, test: str, shell: Shell) -> Case:
        """Run one test, and return its own result. The judge adds what the kernel said."""
        raise BadInput(f"the suite {self.name} has tests, but no method run()")

    def old_tests(self, builder: "Builder", base: Build, patched: Build) -> OldTests | None:
        """If the tests are in the kernel's tree and the series changes them, undo that change."""
        return None

    def run_all(self, runner: "Runner", session: "Session") -> None:
        """Hand the tests to the runner. Override it if their framework has a loop of its own."""
        runner.run_each(self, session)
