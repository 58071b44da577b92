"""Getting a guest's cached writes into the host's images and shares before the guest is ended."""

import threading

from patchbed.guest import images
from patchbed.guest.machine import Machine, State
from patchbed.guest.ssh import Connection, Disconnected
from patchbed.settings import VmSettings

SCRIPT = "/etc/flush.sh"  # in the guest, from templates/
MAX_SECONDS = 120  # for a guest that still answers


def last(machine: Machine, state: State) -> str | None:
    """Have the guest write everything out and close its file systems. Return why it did not."""
    images.detach_overwritten(machine)
    # A guest that floods its console can still write to its disks.
    console_limit = (machine.console.stat().st_size >> 20) + VmSettings.console_limit
    settings = VmSettings(
        dump=state.dump, hang_timeout=state.hang_timeout, console_limit=console_limit
    )
    # By the host's clock, since the connection's own stands still while gdb is attached.
    seconds = state.hang_timeout if machine.debugged() else max(MAX_SECONDS, state.hang_timeout)
    failure: str | None = f"it did not finish within {seconds} s"

    def flush() -> None:
        nonlocal failure
        try:
            ssh = Connection(machine, state.port, settings)
            try:
                channel = ssh.open(f"{SCRIPT} --last >/dev/null 2>&1")
                status = ssh.pump(channel, (), lambda _: None, lambda _: None)
            finally:
                ssh.close()
            failure = f"{SCRIPT} exited with {status}" if status else None
        except Disconnected as error:
            failure = str(error)

    (thread := threading.Thread(target=flush, daemon=True)).start()
    thread.join(seconds)
    return failure
