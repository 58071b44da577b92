"""The records of a perf ring buffer, as <linux/perf_event.h> lays them out."""

import enum
import struct
from dataclasses import dataclass
from typing import Any

HEADER = struct.Struct("=IHH")  # type, misc, size
RECORD_LOST = 2
RECORD_SAMPLE = 9


class Field(enum.IntFlag):
    """PERF_SAMPLE_*, as far as we decode them."""

    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    RAW = 1 << 10


# The fields of fixed size in the order of the ring, which is not that of their bits.
FIXED = (
    (Field.IP, "Q", ("ip",)),
    (Field.TID, "II", ("pid", "tid")),
    (Field.TIME, "Q", ("time",)),
    (Field.ADDR, "Q", ("addr",)),
    (Field.ID, "Q", ("id",)),
    (Field.CPU, "I4x", ("cpu",)),
    (Field.PERIOD, "Q", ("period",)),
)


@dataclass(frozen=True)
class Sample:
    """Fields that the event does not sample are 0 or empty."""

    body: bytes  # all of the record but its header
    ip: int = 0
    pid: int = 0
    tid: int = 0
    time: int = 0
    addr: int = 0
    id: int = 0
    cpu: int = 0
    period: int = 0
    callchain: tuple[int, ...] = ()
    raw: bytes = b""


@dataclass(frozen=True)
class Lost:
    lost: int


@dataclass(frozen=True)
class Other:
    """Such as PERF_RECORD_THROTTLE."""

    type: int
    body: bytes


Record = Sample | Lost | Other


class Decoder:
    def __init__(self, fields: int) -> None:
        if unknown := fields & ~sum(Field):
            raise ValueError(f"cannot decode the sample fields {unknown:#x}")
        present = [(layout, names) for field, layout, names in FIXED if fields & field]
        self._fixed = struct.Struct("=" + "".join(layout for layout, _ in present))
        self._names = [name for _, names in present for name in names]
        self._has_callchain = bool(fields & Field.CALLCHAIN)
        self._has_raw = bool(fields & Field.RAW)

    def decode(self, data: bytes) -> list[Record]:
        """Decode whole records. Every byte must be accounted for, or this raises ValueError."""
        records, offset = [], 0
        try:
            while offset < len(data):
                kind, _, size = HEADER.unpack_from(data, offset)
                if size < HEADER.size or size % 8 or offset + size > len(data):
                    raise ValueError(f"the record at byte {offset} has the impossible size {size}")
                records.append(self._record(kind, data[offset + HEADER.size : offset + size]))
                offset += size
        except struct.error as error:
            raise ValueError(f"the record at byte {offset} is cut short: {error}") from None
        return records

    def _record(self, kind: int, body: bytes) -> Record:
        if kind == RECORD_LOST:
            return Lost(struct.unpack_from("=QQ", body)[1])
        if kind != RECORD_SAMPLE:
            return Other(kind, body)

        values: dict[str, Any] = dict(zip(self._names, self._fixed.unpack_from(body), strict=True))
        offset = self._fixed.size
        if self._has_callchain:
            (depth,) = struct.unpack_from("=Q", body, offset)
            values["callchain"] = struct.unpack_from(f"={depth}Q", body, offset + 8)
            offset += 8 + 8 * depth
        if self._has_raw:
            (size,) = struct.unpack_from("=I", body, offset)
            values["raw"] = body[offset + 4 : offset + 4 + size]
            offset += 4 + size
        if offset != len(body):
            raise ValueError(f"a sample of {len(body)} bytes has {offset} bytes of fields")
        return Sample(body, **values)
