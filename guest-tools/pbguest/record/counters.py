"""Counter maps: perf event arrays that come with a perf_event_attr."""

import contextlib
import struct
from pathlib import Path

from pbguest import perf
from pbguest.maps import Map
from pbguest.record.plan import Refused

PMUS = Path("/sys/bus/event_source/devices")
TYPE_HARDWARE, TYPE_CACHE, TYPE_RAW = HARDWARE_TYPES = 0, 3, 4
SIZE, READ_FORMAT = 4, 32  # offsets in perf_event_attr
DISABLED, INHERIT = 1, 2


class Counters:
    """A map's events, opened disabled: one for each CPU, or for a task one that all share."""

    def __init__(
        self,
        array: Map,
        attr: bytes,
        stack: contextlib.ExitStack,
        *,
        pid: int | None,
        emulated: bool,
    ) -> None:
        self._type, config, flags = struct.unpack_from("=I4xQ24xQ", attr)
        self._name = f"the counter map {array.name} (type {self._type}, config {config:#x})"
        cpus = perf.online_cpus()
        if array.max_entries <= max(cpus):
            raise Refused(f"{self._name} needs {max(cpus) + 1} entries, one for each CPU")
        if flags & INHERIT:
            raise Refused(f"{self._name} sets inherit, and BPF cannot read such a counter")
        if (self._type == TYPE_RAW and _arm_lacks(config)) or (
            self._type in HARDWARE_TYPES and emulated and not _ticks((self._type, config))
        ):
            raise Refused(f"{self._name} names an event that the guest's PMU lacks")

        ready = bytearray(attr)
        struct.pack_into("=I", ready, SIZE, len(attr))
        struct.pack_into("=QQ", ready, READ_FORMAT, 0, flags | DISABLED)  # BPF ignores the format.
        places = [(perf.EVERYONE, cpu) for cpu in cpus] if pid is None else [(pid, perf.ANY_CPU)]
        try:
            self._events = [
                stack.enter_context(perf.Event(bytes(ready), pid=task, cpu=cpu))
                for task, cpu in places
            ]
        except FileNotFoundError:
            raise Refused(f"{self._name} names an event that the guest's PMU lacks") from None
        except OSError as error:
            raise Refused(f"{self._name} cannot be opened: {error.strerror}") from None
        for index, cpu in enumerate(cpus):
            array.put_fd(cpu, self._events[index % len(self._events)].fileno())

    def enable(self) -> None:
        for event in self._events:
            event.enable()

    def disable(self) -> None:
        for event in self._events:
            event.disable()

    def check(self) -> None:
        """A PMU can accept an event that it does not have. Only its silence then shows that."""
        if self._type in HARDWARE_TYPES and not any(event.count() for event in self._events):
            raise Refused(f"{self._name} never counted: the guest's PMU may lack its event")


def _arm_lacks(config: int) -> bool:
    """PMUv3 opens any number, but lists which of the architected events it has."""
    listed = {int(path.read_text().partition("=")[2], 16) for path in PMUS.glob("armv*/events/*")}
    architected = config & ~0x403F == 0
    return bool(listed) and architected and config not in listed


def _ticks(event: tuple[int, int]) -> bool:
    """QEMU's events either count all the time, or never, even some of those that it lists."""
    try:
        with perf.Event(event, period=0) as counter:
            return counter.count() < counter.count()
    except OSError:
        return False
