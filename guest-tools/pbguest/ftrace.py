"""A trace event, read through an ftrace instance of our own.

perf drops an event that is raised while it handles another, and so would lose what a program
prints from a tracepoint or from a software event. ftrace's buffer has no such rule.
"""

import contextlib
import mmap
import os
import re
import struct
from collections.abc import Iterator
from typing import Self

from pbguest import perf, tracefs
from pbguest.records import Sample

BUFFER_KIB = 1024  # for each CPU

# As events/header_page and events/header_event describe them.
_PAGE = struct.Struct("=QQ")  # the time, and the bytes in use
_USED_MASK = (1 << 30) - 1  # The bits above say that events were missed.
_LONG, _PADDING, _TIME_EXTEND, _TIME_STAMP = 0, 29, 30, 31
_DELTA_BITS = 27


class Instance:
    """With a `pid`, it follows that task and its children from its next exec on.

    Without one it follows everything, once it is enabled.
    """

    def __init__(self, event: str, pid: int | None) -> None:
        self._folder = tracefs.ROOT / "instances" / f"patchbed_{os.getpid()}"
        with contextlib.ExitStack() as stack:
            self._folder.mkdir()
            stack.callback(self._folder.rmdir)
            self.disable()
            self._set("trace_clock", "mono")
            self._set("options/overwrite", 0)
            self._set("buffer_size_kb", BUFFER_KIB)
            if pid is not None:
                self._set("options/event-fork", 1)
                self._set("set_event_pid", pid)
                self._set("events/sched/sched_process_exec/trigger", f"traceon:1 if pid == {pid}")
            self._set(f"events/{event.replace(':', '/')}/enable", 1)
            self._pipes = {}
            for cpu in perf.online_cpus():
                path = self._folder / f"per_cpu/cpu{cpu}/trace_pipe_raw"
                self._pipes[cpu] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, self._pipes[cpu])
            self._resources = stack.pop_all()

    def enable(self) -> None:
        self._set("tracing_on", 1)

    def disable(self) -> None:
        self._set("tracing_on", 0)

    def records(self) -> list[Sample]:
        """Consume what is there, but no more than a buffer holds. ftrace knows no `pid`."""
        samples = []
        for cpu, pipe in self._pipes.items():
            with contextlib.suppress(BlockingIOError):
                for _ in range(2 * BUFFER_KIB * 1024 // mmap.PAGESIZE):
                    if not (page := os.read(pipe, mmap.PAGESIZE)):
                        break
                    for time, raw in decode(page):
                        (tid,) = struct.unpack_from("=i", raw, 4)
                        samples.append(Sample(b"", tid=tid, time=time, cpu=cpu, raw=raw))
        return samples

    def lost(self) -> int:
        stats = "".join(path.read_text() for path in self._folder.glob("per_cpu/*/stats"))
        return sum(map(int, re.findall(r"(?:overrun|dropped events): (\d+)", stats)))

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _set(self, name: str, value: object) -> None:
        (self._folder / name).write_text(str(value))


def decode(page: bytes) -> Iterator[tuple[int, bytes]]:
    """The time and the data of each event in a page of the buffer."""
    time, used = _PAGE.unpack_from(page)
    offset, end = _PAGE.size, _PAGE.size + (used & _USED_MASK)
    while offset < end:
        header, word = (int.from_bytes(page[at : at + 4], "little") for at in (offset, offset + 4))
        delta, kind = divmod(header, 32)
        if kind == _PADDING:  # A discarded event, or with no delta the rest of the page.
            offset = offset + 4 + word if delta else end
        elif kind in (_TIME_EXTEND, _TIME_STAMP):
            time = (word << _DELTA_BITS | delta) + (time if kind == _TIME_EXTEND else 0)
            offset += 8
        else:
            start, size = (offset + 8, word - 4) if kind == _LONG else (offset + 4, 4 * kind)
            time, offset = time + delta, start + size
            yield time, page[start:offset]
