"""Known events, for probes and counters to see."""

import contextlib
import ctypes
import mmap
import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pbguest.perf import Event

POKED = "truncate"  # A system call with a string and a number, which nothing else here makes.

T = TypeVar("T")


def poke(
    number: int = 0, *, path: str = "/nowhere", times: int = 1, cpu: int | None = None
) -> None:
    """Call truncate(path, number), which fails. With `cpu`, move there first, and stay."""
    if cpu is not None:
        os.sched_setaffinity(0, {cpu})
    for _ in range(times):
        with contextlib.suppress(OSError):
            os.truncate(path, number)


def touch_pages(count: int) -> list[int]:
    """Cause a page fault in each of some new pages, and return the addresses."""
    offsets = [page * mmap.PAGESIZE + 8 * page for page in range(count)]
    with mmap.mmap(-1, (count + 1) * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        for offset in offsets:
            memory[offset] = 1
    return [start + offset for offset in offsets]


def spin(seconds: float) -> None:
    """Use CPU time, some in user space and some in the kernel."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))
        os.getrandom(8192)


def during(events: Sequence[Event], work: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Enable events for just as long as some work takes."""
    with contextlib.ExitStack() as stack:
        for event in events:
            event.enable()
            stack.callback(event.disable)
        return work(*args, **kwargs)


def counted(counter: Event, work: Callable[..., object], *args: Any) -> tuple[int, int]:
    """A counter's readings just before and just after some work."""
    before = counter.count()
    work(*args)
    return before, counter.count()


def libc_function(name: str) -> str:
    """The place for a uprobe on a function of the C library."""
    address = ctypes.cast(getattr(ctypes.CDLL(None), name), ctypes.c_void_p).value or 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, offset, *_, path = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return f"{path}:{address - start + int(offset, 16):#x}"
    raise ValueError(f"{name} is not mapped")


class Background:
    """Work in a child process, until it is done or closed."""

    def __init__(self, work: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        self._pid = os.fork()
        if not self._pid:
            try:
                os.closerange(3, 1024)  # Or events that the parent closes would stay open.
                work(*args, **kwargs)
                os._exit(0)
            finally:
                os._exit(1)

    def wait(self) -> None:
        pid, self._pid = self._pid, 0
        if os.waitpid(pid, 0)[1]:
            raise ChildProcessError("the background work failed")

    def close(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                self.wait()
