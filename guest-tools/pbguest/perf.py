"""Perf events."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import struct
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pbguest import ring
from pbguest.records import Decoder, Lost, Record, Sample

# Each is a perf_event_attr's type and config.
CYCLES = (0, 0)
CPU_CLOCK = (1, 0)
PAGE_FAULTS = (1, 2)
BPF_OUTPUT = (1, 10)
TYPE_TRACEPOINT = 2
NAMED = {  # with a period to sample them at
    "page-faults": (PAGE_FAULTS, 1),
    "cpu-clock": (CPU_CLOCK, 1_000_000),
    "cycles": (CYCLES, 1_000_000),
}

SELF = 0
EVERYONE = ANY_CPU = -1

_SYSCALL = {"x86_64": 298, "aarch64": 241, "riscv64": 241}
_IOC_ENABLE, _IOC_DISABLE, _IOC_PERIOD, _IOC_SET_BPF = 0x2400, 0x2401, 0x40082404, 0x40042408
_FLAG_FD_CLOEXEC = 8
_FORMAT_LOST = 1 << 4
# Not precise_ip: it allows Intel's large PEBS, whose samples bypass an attached program.
_FLAGS = {"disabled": 0, "inherit": 1, "exclude_kernel": 5, "enable_on_exec": 12, "use_clockid": 25}

# type, size, config, sample_period, sample_type, read_format, flags and clockid. The rest is zero.
_ATTR = struct.Struct("=IIQQQQQ44xi")


class Event:
    """One perf event, with a ring of `pages` pages if it samples any `fields`."""

    def __init__(
        self,
        event: tuple[int, int] | bytes,
        *,
        fields: int = 0,
        period: int = 1,
        pid: int = SELF,
        cpu: int = ANY_CPU,
        pages: int = 64,
        clock: int = time.CLOCK_MONOTONIC,
        count_lost: bool = False,
        **flags: bool,
    ) -> None:
        """`event` is a type and a config, or else a whole perf_event_attr, which is used as it is.

        A `period` of 0 only counts. The `flags` are bits of perf_event_attr, by name.
        """
        self._decoder = Decoder(fields)
        bits = sum(on << _FLAGS[name] for name, on in (flags | {"use_clockid": True}).items())
        attr = event
        if not isinstance(event, bytes):
            layout = fields, _FORMAT_LOST * count_lost
            attr = _ATTR.pack(event[0], _ATTR.size, event[1], period, *layout, bits, clock)
        libc = ctypes.CDLL(None, use_errno=True)
        number = _SYSCALL[os.uname().machine]
        self._fd: int = libc.syscall(number, attr, pid, cpu, -1, ctypes.c_ulong(_FLAG_FD_CLOEXEC))
        if self._fd < 0:
            errno = ctypes.get_errno()
            raise OSError(errno, f"perf_event_open: {os.strerror(errno)}")
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, self._fd)
            self._ring = None
            if fields:
                self._ring = stack.enter_context(mmap.mmap(self._fd, (1 + pages) * mmap.PAGESIZE))
            self._resources = stack.pop_all()

    def fileno(self) -> int:
        return self._fd

    def attach(self, program: int) -> None:
        """Attach a BPF program, given as its file descriptor, until the event is closed."""
        fcntl.ioctl(self._fd, _IOC_SET_BPF, program)

    def enable(self) -> None:
        fcntl.ioctl(self._fd, _IOC_ENABLE, 0)

    def disable(self) -> None:
        fcntl.ioctl(self._fd, _IOC_DISABLE, 0)

    def set_period(self, period: int) -> None:
        fcntl.ioctl(self._fd, _IOC_PERIOD, struct.pack("=Q", period))

    def count(self) -> int:
        return int(struct.unpack_from("=Q", os.read(self._fd, 16))[0])

    def lost(self) -> int:
        """With `count_lost`, all that the ring had no room for, reported in it yet or not."""
        return int(struct.unpack("=QQ", os.read(self._fd, 16))[1])

    def records(self) -> list[Record]:
        """Consume what is in the ring. A loss is reported only along with a later record."""
        return self._decoder.decode(self.take())

    def take(self) -> bytes:
        """Like records(), but not decoded."""
        if self._ring is None:
            raise ValueError("this event samples no fields, so it has no ring")
        return ring.take(self._ring)

    def samples(self) -> list[Sample]:
        """Like records(), for those who cannot do with less than every sample."""
        records = self.records()
        if lost := sum(record.lost for record in records if isinstance(record, Lost)):
            raise ValueError(f"{lost} samples were lost: the ring is too small")
        return [record for record in records if isinstance(record, Sample)]

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def online_cpus() -> list[int]:
    return list(_cpu_list(Path("/sys/devices/system/cpu/online").read_text()))


def _cpu_list(text: str) -> Iterable[int]:
    for part in text.split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)
