"""Trace events: the kernel's own, and probes that we create."""

import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple, Self

from pbguest.perf import TYPE_TRACEPOINT

ROOT = Path("/sys/kernel/tracing")


class Convention(NamedTuple):
    """How wrappers of system calls are named, and where in struct pt_regs arguments are."""

    syscall_prefix: str
    syscall: tuple[int, ...]
    function: tuple[int, ...]


CONVENTIONS = {
    "x86_64": Convention("__x64_sys_", (112, 104, 96, 56, 72, 64), (112, 104, 96, 88, 72, 64)),
    "aarch64": Convention("__arm64_sys_", tuple(range(0, 48, 8)), tuple(range(0, 64, 8))),
    # A system call's first argument is in orig_a0, since a0 holds -ENOSYS by then.
    "riscv64": Convention("__riscv_sys_", (280, *range(88, 128, 8)), tuple(range(80, 144, 8))),
}
_serial = itertools.count()


def event(name: str) -> tuple[int, int]:
    """What perf.Event takes for a trace event such as "ftrace:bpf"."""
    return TYPE_TRACEPOINT, int((_folder(name) / "id").read_text())


def layout(name: str) -> dict[str, tuple[int, int]]:
    """The offset and size of each field of a trace event."""
    text = (_folder(name) / "format").read_text()
    fields = re.findall(r"field:.* (\w+)(?:\[\w*\])?;\s+offset:(\d+);\s+size:(\d+);", text)
    return {field: (int(offset), int(size)) for field, offset, size in fields}


def syscall(name: str) -> str:
    """The function to probe for a system call."""
    return CONVENTIONS[os.uname().machine].syscall_prefix + name


def syscall_argument(index: int) -> str:
    """The fetch argument for an argument of a probed system call, counted from 0."""
    return f"+{CONVENTIONS[os.uname().machine].syscall[index]}($arg1)"


class Probe:
    """A kprobe on "function", or a uprobe on "/path:0xoffset", until it is closed."""

    def __init__(self, place: str, *fetch: str, returns: bool = False) -> None:
        self._name = f"patchbed/probe_{os.getpid()}_{next(_serial)}"
        self._control = ROOT / ("uprobe_events" if place.startswith("/") else "kprobe_events")
        self._write(" ".join([f"{'r' if returns else 'p'}:{self._name}", place, *fetch]))

    def name(self) -> str:
        return self._name.replace("/", ":")

    def event(self) -> tuple[int, int]:
        return event(self.name())

    def fixed_size(self) -> int:
        """Where its records' arguments end, not counting the strings that they point to."""
        return max(offset + size for offset, size in layout(self.name()).values())

    def close(self) -> None:
        if _folder(self.name()).exists():
            self._write(f"-:{self._name}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, line: str) -> None:
        # Not open(): it seeks, and truncating this file would delete everybody's probes.
        fd = os.open(self._control, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(fd, line.encode())
        except OSError as error:
            raise OSError(error.errno, f"{_complaint(line) or error.strerror}: {line!r}") from None
        finally:
            os.close(fd)


def _complaint(command: str) -> str:
    """What the kernel had against a command, if it said."""
    pattern = rf"error: (.*)\n\s*Command: {re.escape(command)}\n"
    return str(["", *re.findall(pattern, (ROOT / "error_log").read_text())][-1])


def _folder(name: str) -> Path:
    return ROOT / "events" / name.replace(":", "/")
