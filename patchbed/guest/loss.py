"""The error for a guest that has crashed or hung."""

from pathlib import Path

from patchbed.errors import GuestLost
from patchbed.guest import dump, kernel_log
from patchbed.guest.console import Console
from patchbed.guest.kernel_log import KernelReport
from patchbed.guest.machine import Machine, State
from patchbed.kbuild import symbols
from patchbed.kbuild.kernel import Kernel
from patchbed.progress import Progress


class Loss(GuestLost):
    """What became of a guest. Its summary is the cause, and the end of the console follows."""

    def __init__(
        self, cause: str, details: str, *, crashed: bool, reports: list[KernelReport]
    ) -> None:
        super().__init__(f"{cause}\n{details}")
        self.crashed = crashed  # If not, it hung.
        self.reports = reports  # those that nobody had read yet
        self.dump: Path | None = None  # of its memory


class _Notes(Progress):
    """Collects what is said, as lines to add to an error."""

    text = ""

    def say(self, text: str) -> None:
        self.text += f"\n{text}"


def give_up(machine: Machine, state: State, kernel: Kernel, console: Console, cause: str) -> Loss:
    """End a guest that no longer answers, and describe what happened to it."""
    running = machine.state()
    dumping = bool(state.dump and running and running.group == state.group)
    note = f"\n{dump.take(machine, kernel)}" if dumping else ""
    notes = _Notes()
    exited = not machine.stop(only=state, progress=notes)
    note += notes.text
    reports = console.reports()
    if panic := next((report for report in reports if report.is_panic), None):
        cause = f"the guest crashed: {panic.headline}"
    end = kernel_log.ending(Console(machine.console).tail())
    shown = symbols.annotate(end, kernel) if end.strip() else "(empty)"
    details = f"The end of the console:\n{shown}\nConsole log: {machine.console}{note}"
    loss = Loss(cause, details, crashed=exited or bool(panic), reports=reports)
    loss.dump = machine.dump if dumping and machine.dump.exists() else None
    return loss
