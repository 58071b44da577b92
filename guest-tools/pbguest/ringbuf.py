"""The reader's side of a BPF ring-buffer map."""

import mmap
import struct
import time
from collections.abc import Iterator

from pbguest.maps import Map
from pbguest.records import Record, Sample

HEADER_BYTES = 8
BUSY, DISCARDED = 1 << 31, 1 << 30  # in a record's length


class RingBuffer:
    """A record says nothing of its origin, so a sample has only the time at which it was read."""

    def __init__(self, ring: Map) -> None:
        self._fd, self._size, page = ring.fd, ring.max_entries, mmap.PAGESIZE
        self._consumer = mmap.mmap(ring.fd, page)
        # The producer's page, and then the data twice over, so that no record wraps.
        self._producer = mmap.mmap(ring.fd, page + 2 * self._size, prot=mmap.PROT_READ, offset=page)

    def fileno(self) -> int:
        """Readable when there are records."""
        return self._fd

    def records(self) -> list[Record]:
        return [Sample(data, time=time.monotonic_ns(), raw=data) for data in self._take()]

    def _take(self) -> Iterator[bytes]:
        with memoryview(self._consumer) as view, view.cast("Q") as consumed:
            (produced,) = struct.unpack_from("Q", self._producer)
            while consumed[0] < produced:
                start = mmap.PAGESIZE + consumed[0] % self._size
                (header,) = struct.unpack_from("I", self._producer, start)
                if header & BUSY:
                    return
                length = header & ~DISCARDED
                if not header & DISCARDED:
                    yield self._producer[start + HEADER_BYTES : start + HEADER_BYTES + length]
                consumed[0] += HEADER_BYTES + -(-length // 8) * 8

    def close(self) -> None:
        self._consumer.close()
        self._producer.close()
