"""The address space of an interpreted program: named regions, and nothing between them."""

import mmap
from typing import NamedTuple

# Region n starts at n << 32. An address that strays from one region is thus nowhere near the
# next, and a pointer that was cut to 32 bits is in none.
_SLOT_BITS = 32
_REACH = 1 << _SLOT_BITS - 1


class Fault(Exception):
    """The program did what it may not. The machine sets `pc`, which counts 8-byte slots."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        self.pc: int | None = None


class _Region(NamedTuple):
    name: str
    data: bytes | bytearray | mmap.mmap
    writable: bool


class Memory:
    def __init__(self) -> None:
        self._regions: dict[int, _Region] = {}

    def map(self, name: str, data: bytes | bytearray | mmap.mmap, *, writable: bool) -> int:
        """Give `data` an address. It is used in place, so bytes cannot be writable."""
        if writable and isinstance(data, bytes):
            raise TypeError(f"{name} is immutable, so it cannot be writable")
        if len(data) >= _REACH:
            raise ValueError(f"{name} is too large: {len(data)} bytes")
        slot = next(reversed(self._regions), 0) + 1
        self._regions[slot] = _Region(name, data, writable)
        return slot << _SLOT_BITS

    def unmap(self, address: int) -> None:
        del self._regions[address >> _SLOT_BITS]

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        region, offset = self._locate("read", address, size)
        return bytes(region.data[offset : offset + size])

    def write(self, address: int, data: bytes) -> None:
        if not data:
            return
        region, offset = self._locate("write", address, len(data))
        if not region.writable or isinstance(region.data, bytes):
            raise Fault(
                f"{len(data)}-byte write at offset {offset} of {region.name}, which is read-only"
            )
        region.data[offset : offset + len(data)] = data

    def string(self, address: int, limit: int | None = None) -> bytes:
        """The bytes before the first NUL, or `limit` bytes if there is none among them."""
        if limit == 0:
            return b""
        region, start = self._locate("read", address, 1)
        stop = start + (limit or _REACH)
        if (end := region.data.find(b"\0", start, stop)) >= 0:
            stop = end
        elif stop > len(region.data):
            raise Fault(f"the string at offset {start} of {region.name} has no terminating NUL")
        return bytes(region.data[start:stop])

    def _locate(self, access: str, address: int, size: int) -> tuple[_Region, int]:
        slot = (address + _REACH) >> _SLOT_BITS  # The nearest, from below as well as above.
        offset = address - (slot << _SLOT_BITS)
        if (region := self._regions.get(slot)) is None:
            hint = " (a null pointer?)" if 0 <= address < mmap.PAGESIZE else ""
            raise Fault(f"{size}-byte {access} at {address:#x}, where nothing is mapped{hint}")
        if not 0 <= offset <= len(region.data) - size:
            raise Fault(
                f"{size}-byte {access} at offset {offset} of {region.name},"
                f" whose size is {len(region.data)}"
            )
        return region, offset
