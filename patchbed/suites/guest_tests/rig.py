"""Trying out kernels that are not the user's selection."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed import files
from patchbed.build import selection
from patchbed.build.kernel import Build
from patchbed.guest.boot import boot
from patchbed.guest.guest import Guest
from patchbed.guest.machine import Machine
from patchbed.settings import VmSettings
from patchbed.suites.guest_tests import results
from patchbed.suites.guest_tests.results import Results
from patchbed.workspace import Workspace


@dataclass(frozen=True)
class Rig:
    workspace: Workspace  # with a state of its own, so that the user's selection and guest stay
    settings: VmSettings
    evidence: Path  # Each trial's results are kept here, under its label.
    arguments: tuple[str, ...] = ()  # for pytest

    @contextlib.contextmanager
    def trial(self, kernel: Build, label: str) -> Iterator[None]:
        """Any guest that starts within the block ends with it."""
        place = self.workspace
        shutil.rmtree(place.results, ignore_errors=True)
        place.results.mkdir(parents=True)
        selection.save(place, kernel)
        files.save(place.vm_settings, self.settings)
        try:
            yield
        finally:
            Machine(place.vm).stop()
            shutil.copytree(place.results, self.evidence / label, dirs_exist_ok=True)

    def guest(self, kernel: Build) -> "contextlib.closing[Guest]":
        return contextlib.closing(boot(self.workspace, kernel, self.settings))

    def pytest(self, *more: str) -> Results:
        with (self.workspace.results / "pytest.log").open("wb") as log:
            return results.run(self.workspace, [*self.arguments, *more], output=log)

    def test(self, kernel: Build, label: str, *more: str) -> Results:
        with self.trial(kernel, label):
            return self.pytest(*more)
