"""Watching a guest from outside: whether QEMU runs, and the clock for its deadlines."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from patchbed.guest.console import Console
from patchbed.guest.machine import Machine
from patchbed.settings import VmSettings

AFTER_PANIC = re.compile(r"\] Rebooting in \d+ seconds")
SECONDS_BETWEEN_LOOKS = 1
MOST_WAITED = 0.9  # of the time. Every deadline comes at last.


class Watchdog:
    def __init__(self, machine: Machine, settings: VmSettings) -> None:
        self._machine, self._console_limit = machine, settings.console_limit
        self._outlives_panic = settings.dump
        self._elapsed, self._last = 0.0, time.monotonic()
        self._waited, self._waits, self._next_look = 0.0, dict[str, float](), 0.0
        self._lock = threading.Lock()

    def now(self) -> float:
        """Seconds watched so far.

        The clock stands still while gdb is attached, and while QEMU waits for a CPU of the host.
        """
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if not self._machine.debugged():
                self._elapsed += self._last - before
            if self._last > self._next_look:
                self._next_look = self._last + SECONDS_BETWEEN_LOOKS
                self._note_waits()
            return self._elapsed - min(self._waited, MOST_WAITED * self._elapsed)

    @property
    def was_starved(self) -> bool:
        return self._waited > self._elapsed / 2

    def _note_waits(self) -> None:
        """Its threads wait side by side, so the one that has waited longest counts."""
        state, before = self._machine.last_state(), self._waits
        self._waits = dict(_waits_for_cpu(state.group)) if state else {}
        more = (
            seconds - before[thread] for thread, seconds in self._waits.items() if thread in before
        )
        self._waited += max(more, default=0)

    def trouble(self) -> str | None:
        if not self._machine.running():
            return "the guest stopped"
        if self._machine.console.stat().st_size > self._console_limit << 20:
            return f"the guest flooded its console with over {self._console_limit} MiB"
        if self._outlives_panic:
            tail = Console(self._machine.console).tail(200)
            return "the guest stopped" if AFTER_PANIC.search(tail) else None
        return None


def _waits_for_cpu(process: int) -> Iterator[tuple[str, float]]:
    """Yield the seconds for which each thread of a process or its children has been runnable."""
    with suppress(OSError):  # It has ended, or the host's kernel does not tell.
        for thread in Path(f"/proc/{process}/task").iterdir():
            yield thread.name, int((thread / "schedstat").read_text().split()[1]) / 10**9
            for child in (thread / "children").read_text().split():
                yield from _waits_for_cpu(int(child))
