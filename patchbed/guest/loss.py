"""What is said of a guest that has crashed or hung."""

from patchbed.build import symbols
from patchbed.build.kernel import Kernel
from patchbed.errors import GuestLost
from patchbed.guest import console
from patchbed.guest.console import Console
from patchbed.guest.machine import Machine


def lost(machine: Machine, kernel: Kernel, cause: str) -> GuestLost:
    """End a guest that is past help, and say what became of it."""
    machine.stop()
    end = console.ending(Console(machine.console).peek())
    panic = next((line for line in end.splitlines() if "Kernel panic" in line), None)
    if panic:
        cause = f"the guest crashed: {panic[panic.index('Kernel panic') :]}"
    shown = symbols.annotate(end, kernel) if end.strip() else "(empty)"
    return GuestLost(f"{cause}\nThe end of the console:\n{shown}\nConsole log: {machine.console}")
