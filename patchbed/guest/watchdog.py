"""Watching a guest from outside: whether QEMU runs, and the clock for its deadlines."""

import re
import threading
import time

from patchbed.guest.console import Console
from patchbed.guest.machine import Machine
from patchbed.settings import VmSettings

AFTER_PANIC = re.compile(r"\] Rebooting in \d+ seconds")


class Watchdog:
    def __init__(self, machine: Machine, settings: VmSettings) -> None:
        self._machine, self._console_limit = machine, settings.console_limit
        self._outlives_panic = settings.dump
        self._elapsed, self._last = 0.0, time.monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        """Seconds watched so far. The clock stands still while gdb is attached."""
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if not self._machine.debugged():
                self._elapsed += self._last - before
            return self._elapsed

    def trouble(self) -> str | None:
        if not self._machine.running():
            return "the guest stopped"
        if self._machine.console.stat().st_size > self._console_limit << 20:
            return f"the guest flooded its console with over {self._console_limit} MiB"
        if self._outlives_panic:
            tail = Console(self._machine.console).tail(200)
            return "the guest stopped" if AFTER_PANIC.search(tail) else None
        return None
