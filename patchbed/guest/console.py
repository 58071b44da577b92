"""The guest's serial console, which QEMU writes to a file."""

import re
from pathlib import Path

READY = "patchbed: ready"  # The guest's init logs this once SSH is up.


class Console:
    """A log file that is still being written, and how far we have read it."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self.path = path
        self.offset = offset
        self._searched = 0  # No awaited marker ends before this.

    def unread(self) -> str:
        return _text(self._bytes(self.offset))

    def read_through(self, marker: str) -> str | None:
        """Read up to the end of a marker. If it has not come yet, read nothing."""
        start = max(self.offset, self._searched - len(marker))
        before, found, _ = self._bytes(start).partition(marker.encode())
        self._searched = end = start + len(before) + len(found)
        if not found:
            return None
        text, self.offset = _text(self._bytes(self.offset, end - self.offset)), end
        return text

    def _bytes(self, start: int, size: int = -1) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(size)


def _text(raw: bytes) -> str:
    """Decode it, dropping carriage returns and the escapes with which firmware resets a screen."""
    return re.sub(r"\x1b(\[[\d;?]*)?\w|[\x00-\x08\x0b-\x1f]", "", raw.decode(errors="replace"))
