"""What every recording needs: a command that waits for its events, and rings read in order."""

import os
import signal
import time
from collections.abc import Sequence
from typing import Any, Self

from pbguest import perf
from pbguest.records import Field, Lost, Sample


class Command:
    """A child process that runs a command once it is started."""

    def __init__(self, arguments: Sequence[str], *, quiet: bool, apart: bool = False) -> None:
        """`quiet` sends its output to standard error. `apart` gives it a group, and no input."""
        wait, self._go = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.close(self._go)
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it.
                if quiet:
                    os.dup2(2, 1)
                if apart:
                    os.setpgid(0, 0)
                    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                if os.read(wait, 1):
                    os.execvp(arguments[0], list(arguments))
            finally:
                os._exit(127)
        os.close(wait)
        self._ended = os.pidfd_open(self.pid)

    def start(self) -> None:
        os.write(self._go, b"!")

    def fileno(self) -> int:
        """Readable once the command has ended."""
        return self._ended

    def wait(self) -> int:
        """Its status, as a shell would give it."""
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return status if status >= 0 else 128 - status


class Rings:
    """Events on every CPU, for a command and its children or else for everything."""

    def __init__(self, command: Command | None) -> None:
        self._command = command
        self._held: list[tuple[str, Sample]] = []
        self.events: dict[str, list[perf.Event]] = {}
        self.lost = 0

    def open(
        self,
        name: str,
        event: tuple[int, int],
        fields: int,
        *,
        period: int = 1,
        program: int | None = None,
    ) -> None:
        """Events for a command start with it. Others wait for enable()."""
        options: dict[str, Any] = {"pid": perf.EVERYONE}
        if self._command:
            options = {"pid": self._command.pid, "inherit": True, "enable_on_exec": True}
        options |= {"fields": fields | Field.TID | Field.TIME | Field.CPU, "period": period}
        for cpu in perf.online_cpus():
            opened = perf.Event(event, cpu=cpu, pages=256, disabled=True, **options)
            self.events.setdefault(name, []).append(opened)
            if program is not None:
                opened.attach(program)

    def all(self) -> list[perf.Event]:
        return [event for events in self.events.values() for event in events]

    def read(self, *, last: bool = False) -> list[tuple[str, Sample]]:
        """New samples by time, each with its event's name.

        One that is stamped but not yet written could be older than those of
        another ring. So the newest are held back until the next call.
        """
        horizon = time.monotonic_ns() - 50_000_000
        for name, events in self.events.items():
            for record in (record for event in events for record in event.records()):
                if isinstance(record, Sample):
                    self._held.append((name, record))
                elif isinstance(record, Lost):
                    self.lost += record.lost
        self._held.sort(key=lambda held: held[1].time)
        ready = [held for held in self._held if last or held[1].time < horizon]
        del self._held[: len(ready)]
        return ready

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for event in self.all():
            event.close()
