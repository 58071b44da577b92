"""The guest that tests share, and the kernel's say in each verdict."""

import dataclasses
from pathlib import Path

from patchbed import files
from patchbed.build import selection
from patchbed.build.kernel import Build
from patchbed.guest.boot import boot
from patchbed.guest.guest import Guest
from patchbed.guest.remote import Agent
from patchbed.progress import SILENT, Progress
from patchbed.settings import VmSettings
from patchbed.suites.guest_tests import provenance
from patchbed.workspace import Workspace


class Testbed:
    """Tests share a guest for as long as nothing is wrong with it."""

    __test__ = False

    def __init__(
        self,
        workspace: Workspace,
        kernel: Build,
        settings: VmSettings,
        results: Path,
        progress: Progress = SILENT,
    ) -> None:
        self.workspace = workspace
        self.kernel = kernel
        self.settings = settings
        self.results = results
        self.progress = progress
        self.troubled = False  # Whether any guest reported trouble or was lost.
        self.current: Guest | None = None
        self._agent: Agent | None = None
        self._boot_reports = ""
        self._log_offset = 0
        self._unsound = False

    @classmethod
    def selected(cls, workspace: Workspace, number: int = 0) -> "Testbed":
        """For the kernel and the kind of guest that the last tasks chose."""
        settings = VmSettings(**files.load(workspace.vm_settings) or {})
        first = cls(workspace, selection.selected(workspace), settings, workspace.results)
        return first.sibling(number)

    def sibling(self, number: int) -> "Testbed":
        """One of several that share a run. Number 0 has the workspace's own guest."""
        if not number:
            return self
        name = f"guest-{number + 1}"
        place = dataclasses.replace(self.workspace, state=f"{self.workspace.state}/{name}")
        return Testbed(place, self.kernel, self.settings, self.results / name, self.progress)

    def guest(self) -> Guest:
        if not self.current:
            self.current = boot(
                self.workspace, self.kernel, self.settings, self.progress, clean=True
            )
            self._log_offset, self._unsound = 0, False
            if not self.troubled:
                provenance.write(self.current, self.results)
            # Every boot would repeat these. Once is enough to fail the run.
            if (reports := self.current.new_reports()) and not self.troubled:
                self._boot_reports = f"While booting:\n{reports}\n"
        return self.current

    def agent(self) -> Agent:
        if not (self._agent and self._agent.alive):
            self._agent = Agent(self.guest())
        return self._agent

    def settle(self, *, close: bool) -> str:
        """What the kernel reported since the last time. Raises GuestLost, once, if it was.

        With `close`, the test is over: first close what it opened in the guest,
        and afterwards give up a guest that is no longer sound.
        """
        if not (guest := self.current):
            return ""
        reports, self._boot_reports = self._boot_reports, ""
        try:
            if guest.lost:
                raise guest.lost
            if close and self._agent and self._agent.alive and not self._unsound:
                self._agent.reset()
            if new := guest.new_reports():
                self._unsound = True
        finally:
            self._save_console(guest)
            self.troubled |= bool(reports or self._unsound or guest.lost)
            if guest.lost or (close and self._unsound):
                self.close()
        return reports + new

    def close(self) -> None:
        if self.current:
            self.current.close()
        self.current = self._agent = None

    def _save_console(self, guest: Guest) -> None:
        """The results get the console of every guest, one after the other."""
        self.results.mkdir(parents=True, exist_ok=True)
        with (
            guest.machine.console.open("rb") as console,
            (self.results / "console.log").open("ab") as copy,
        ):
            console.seek(self._log_offset)
            self._log_offset += copy.write(console.read())
