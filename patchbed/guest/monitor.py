"""Talking to a running QEMU."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from patchbed.errors import HostError
from patchbed.guest.machine import MONITOR, Machine

POLL_SECONDS = 0.002


@contextlib.contextmanager
def connected(machine: Machine, seconds: int) -> Iterator[Callable[..., Any]]:
    """Yield a function that sends a QMP command. All commands share one deadline."""
    from qemu.qmp import QMPError
    from qemu.qmp.legacy import QEMUMonitorProtocol

    deadline = time.monotonic() + seconds

    def check() -> None:
        if not machine.running() or time.monotonic() > deadline:
            raise HostError(f"QEMU's monitor did not answer. Log: {machine.log}")

    def ask(command: str, **arguments: object) -> Any:
        check()
        return monitor.cmd(command, **arguments)

    with contextlib.ExitStack() as stack:
        # By way of its folder, since the path of a socket can have only 107 bytes.
        folder = os.open(machine.folder, os.O_PATH)
        stack.callback(os.close, folder)
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        while connection.connect_ex(f"/proc/self/fd/{folder}/{MONITOR}"):
            check()
            time.sleep(POLL_SECONDS)
        try:
            monitor = stack.enter_context(QEMUMonitorProtocol(connection))
            monitor.settimeout(seconds)
            monitor.connect()
            yield ask
        except (QMPError, EOFError, TimeoutError) as error:
            raise HostError(f"QEMU's monitor failed: {error}. Log: {machine.log}") from None
