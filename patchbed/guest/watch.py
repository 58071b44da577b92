"""What can be told of a guest from outside, and the time by which its deadlines go."""

import threading
import time

from patchbed.guest.machine import Machine
from patchbed.settings import VmSettings


class Watch:
    def __init__(self, machine: Machine, settings: VmSettings) -> None:
        self._machine, self._console_limit = machine, settings.console_limit
        self._elapsed, self._last = 0.0, time.monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        """Seconds since we began to watch, but for those with a debugger attached. Ask often."""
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
        return None
