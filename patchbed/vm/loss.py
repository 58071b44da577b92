"""What is said of a guest that has crashed or hung."""

from patchbed.errors import GuestLost
from patchbed.kernel import symbols
from patchbed.kernel.image import Kernel
from patchbed.vm import console
from patchbed.vm.console import Console
from patchbed.vm.machine import Machine


def lost(machine: Machine, kernel: Kernel, cause: str) -> GuestLost:
    """End a guest that is past help, and say what became of it."""
    machine.stop()
    end = console.ending(Console(machine.console).peek())
    panic = next((line for line in end.splitlines() if "Kernel panic" in line), None)
    if panic:
        cause = f"the guest crashed: {panic[panic.index('Kernel panic') :]}"
    shown = symbols.annotate(end, kernel) if end.strip() else "(empty)"
    return GuestLost(f"{cause}\nThe end of the console:\n{shown}\nConsole log: {machine.console}")
