"""An object's .BTF.ext, which ties functions, source lines and CO-RE to instruction offsets."""

import struct
from collections.abc import Iterator
from pathlib import PurePath

from patchbed.suites.script.elf import Elf

FUNCTIONS, LINES, CORE = range(3)


class BtfExt:
    def __init__(self, elf: Elf) -> None:
        self.data, self._strings = bytearray(), b""
        if ".BTF" in elf and ".BTF.ext" in elf:
            self.data, btf = bytearray(elf.data(".BTF.ext")), elf.data(".BTF")
            header, start, size = struct.unpack_from("<4xI8xII", btf)
            self._strings = btf[header + start :][:size]

    def lines(self, section: str) -> Iterator[tuple[int, str]]:
        """From which byte of a section on, which line of source."""
        for row in self._rows(LINES, section):
            offset, file, text, position = struct.unpack_from("<4I", self.data, row)
            if number := position >> 10:
                yield (
                    offset,
                    f"{PurePath(self._string(file)).name}:{number}: {self._string(text).strip()}",
                )

    def shift(self, section: str, by: int) -> None:
        """Make room at a section's start, which still begins its function and its first line."""
        for table in (FUNCTIONS, LINES, CORE):
            for row in self._rows(table, section):
                (offset,) = struct.unpack_from("<I", self.data, row)
                if offset or table == CORE:
                    struct.pack_into("<I", self.data, row, offset + by)

    def _rows(self, table: int, section: str) -> Iterator[int]:
        """Where a section's rows are. Each begins with the offset of an instruction."""
        header = struct.unpack_from("<4xI", self.data)[0] if self.data else 0
        if header < 16 + 8 * table:
            return
        start, size = struct.unpack_from("<II", self.data, 8 + 8 * table)
        if not size:
            return
        (row_size,) = struct.unpack_from("<I", self.data, header + start)
        position = header + start + 4
        while position < header + start + size:
            name, count = struct.unpack_from("<II", self.data, position)
            first, position = position + 8, position + 8 + count * row_size
            if self._string(name) == section:
                yield from range(first, position, row_size)

    def _string(self, offset: int) -> str:
        return self._strings[offset : self._strings.index(0, offset)].decode(errors="replace")
