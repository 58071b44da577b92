"""Saving a lost guest's memory, as an ELF core file."""

import shlex

from patchbed.errors import HostError
from patchbed.guest import monitor
from patchbed.guest.machine import Machine
from patchbed.kbuild.kernel import Build, Kernel

SECONDS = 600


def take(machine: Machine, kernel: Kernel) -> str:
    """Return a line that says how to open it, or why there is none."""
    machine.dump.unlink(missing_ok=True)
    try:
        with monitor.connected(machine, SECONDS) as ask:
            ask("dump-guest-memory", paging=False, protocol=f"file:{machine.dump.name}")
    except HostError as error:  # The crash is the bigger news.
        machine.dump.unlink(missing_ok=True)
        return f"No memory dump: {error}"
    symbols = ["-s", str(kernel.vmlinux)] if isinstance(kernel, Build) else []
    return f"To open its memory: {shlex.join(['drgn', '-c', str(machine.dump), *symbols])}"
