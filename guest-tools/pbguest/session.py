"""What every recording needs: a command that waits for its events, and rings read in order."""

import os
import signal
import time
from collections.abc import Sequence
from typing import Any, Self

from pbguest import ftrace, perf
from pbguest.maps import Map
from pbguest.records import Field, Sample
from pbguest.ringbuf import RingBuffer

HOLD_BACK_NS = 50_000_000

Source = perf.Event | ftrace.Instance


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
        self._horizon = 0
        self._sources: list[tuple[str, Source]] = []
        self.buffers: dict[str, RingBuffer] = {}
        self.events: dict[str, list[perf.Event]] = {}

    def open(self, name: str, event: tuple[int, int], fields: int, *, period: int = 1) -> None:
        """Events for a command start with it. Others wait for enable()."""
        options: dict[str, Any] = {"pid": perf.EVERYONE}
        if self._command:
            options = {"pid": self._command.pid, "inherit": True, "enable_on_exec": True}
        options |= {"fields": fields | Field.TID | Field.TIME | Field.CPU, "period": period}
        for cpu in perf.online_cpus():
            opened = perf.Event(
                event, cpu=cpu, pages=256, disabled=True, count_lost=True, **options
            )
            self.events.setdefault(name, []).append(opened)
            self._sources.append((name, opened))

    def open_outputs(self, array: Map) -> None:
        """Fill a perf event array, for bpf_perf_event_output() in any task."""
        fields = Field.RAW | Field.TID | Field.TIME | Field.CPU
        for cpu in (cpu for cpu in perf.online_cpus() if cpu < array.max_entries):
            opened = perf.Event(
                perf.BPF_OUTPUT,
                fields=fields,
                pid=perf.EVERYONE,
                cpu=cpu,
                pages=256,
                count_lost=True,
            )
            self._sources.append((array.name, opened))
            array.put_fd(cpu, opened.fileno())

    def trace(self, name: str) -> None:
        """Like open(), for a trace event that has to come through ftrace."""
        pid = self._command.pid if self._command else None
        self._sources.append((name, ftrace.Instance(name, pid)))

    def attach(self, name: str, program: int) -> None:
        for event in self.events[name]:
            event.attach(program)

    def enable(self) -> None:
        if not self._command:
            for _, source in self._sources:
                source.enable()

    def disable(self) -> None:
        for _, source in self._sources:
            source.disable()

    def lost(self) -> int:
        return sum(source.lost() for _, source in self._sources)

    def collect(self) -> list[tuple[str, Sample]]:
        """Empty the rings. Return their samples in no order, each with its event's name."""
        self._horizon = time.monotonic_ns() - HOLD_BACK_NS
        sources: list[tuple[str, Source | RingBuffer]] = [*self._sources, *self.buffers.items()]
        new = [
            (name, record)
            for name, source in sources
            for record in source.records()
            if isinstance(record, Sample)
        ]
        self._held += new
        return new

    def release(self, *, last: bool = False) -> list[tuple[str, Sample]]:
        """What was collected, by time.

        A sample that is stamped but not yet written could be older than those
        of another ring. So the newest are held back until the next collect().
        """
        self._held.sort(key=lambda held: held[1].time)
        ready = [held for held in self._held if last or held[1].time < self._horizon]
        del self._held[: len(ready)]
        return ready

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _name, source in self._sources:
            source.close()
        for buffer in self.buffers.values():
            buffer.close()
