"""Trace events, and the probes that make new ones."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from pbguest.exercise.system import Step, attempt, listed, read, write

ROOT = Path("/sys/kernel/tracing")
EVENT = "exercise/probe"
# Two probes for one event, of each kind. Reading the event's files hits all but the uprobes.
PROBES = (
    ("p", "vfs_read a=$stack0 b=$comm", "vfs_write a=$stack0 b=$comm"),
    ("r", "vfs_read a=$retval", "vfs_write a=$retval"),
    ("f", "vfs_read a=$arg1:x32", "vfs_write a=$arg1:x32"),
    ("p", "/usr/bin/true:0x10 a=$stack", "/usr/bin/true:0x20 a=$stack"),
    ("e", "syscalls.sys_enter_read a=$fd", "syscalls.sys_enter_write a=$fd"),
)


def probes() -> Iterator[Step]:
    """Make an event of each kind, use it, and take its probes away one at a time."""
    for kind, first, second in PROBES:
        yield functools.partial(_use_probes, kind, first, second)


def events(state: str, *names: str) -> Iterator[Step]:
    """Turn trace events on, for the jobs that follow. Or read what they recorded, and stop them."""
    for system in listed(ROOT / "events"):
        for event in (Path(system.path, name) for name in names if system.is_dir()):
            if event.exists():
                yield functools.partial(write, event / "enable", int(state == "on"))
    yield functools.partial(read, ROOT / "trace")


def _use_probes(kind: str, first: str, second: str) -> None:
    def command(line: str) -> None:
        write(ROOT / "dynamic_events", f"{line}\n", os.O_APPEND)

    folder = ROOT / "events" / EVENT
    command(f"{kind}:{EVENT} {first}")
    try:
        attempt(command, f"{kind}:{EVENT} {second}")
        with contextlib.suppress(OSError):
            write(folder / "enable", 1)
            attempt(write, folder / "filter", "a != 1")
            attempt(read, ROOT / "dynamic_events")
        attempt(write, folder / "enable", 0)
        attempt(read, ROOT / "trace", 4096)
        attempt(command, f"-:{EVENT} {first.split()[0].replace('.', '/')}")
        for name in ("format", "filter", "trigger"):
            attempt(read, folder / name)
    finally:
        attempt(command, f"-:{EVENT}")
        attempt(write, ROOT / "trace", "", os.O_TRUNC)


ACTIONS = probes, events
