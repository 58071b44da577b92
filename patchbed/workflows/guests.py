"""Leaving a workspace's guest, without losing what it has reported since the last command."""

from patchbed.guest import boot_flags
from patchbed.guest.machine import Machine
from patchbed.kbuild.kernel import Kernel
from patchbed.progress import Progress
from patchbed.runs import evidence
from patchbed.runs.report import Case
from patchbed.settings import VmSettings
from patchbed.workspace import Workspace


def stop(workspace: Workspace, settings: VmSettings, progress: Progress) -> tuple[bool, Case]:
    """Return whether a guest was running, and what its console had that nobody has judged.

    A guest with nothing to flush is not asked anything, so one that hangs is stopped at once.
    """
    machine = Machine(workspace.vm)
    was_running = machine.power_off(progress)  # first, since the flush may cause a report
    unjudged = evidence.unjudged(machine, boot_flags.latest(workspace, settings).allow_report)
    machine.history.end()
    boot_flags.forget(workspace)
    return was_running, unjudged


def trouble_of_ended_guest(machine: Machine, kernel: Kernel, settings: VmSettings) -> Case | None:
    """What a guest reported before it ended by itself. A new guest would overwrite its console."""
    if machine.running():
        return None
    unjudged = evidence.unjudged(machine, settings.allow_report, kernel)
    machine.history.end()
    return unjudged if unjudged.outcome.bad else None
