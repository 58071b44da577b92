"""The guest's serial console, which QEMU writes to a file."""

import re
from collections.abc import Iterator
from pathlib import Path

from patchbed.guest import kernel_log
from patchbed.guest.kernel_log import KernelReport

READY = "patchbed: ready"  # The guest's init logs this once SSH is up.
PIECE_BYTES = 8 << 20


class Console:
    """A log file that is still being written, and how far we have read it."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self.path = path
        self.offset = offset
        self._searched = 0  # No awaited marker ends before this.

    def unread(self) -> str:
        """Return all the rest. That is bounded only if a Watchdog has watched the guest."""
        return _text(self._bytes(self.offset))

    def pieces(self) -> Iterator[str]:
        """Yield the rest, as far as it goes now, in pieces that end with a line if they can."""
        start, end = self.offset, self.path.stat().st_size
        while start < end and (piece := self._bytes(start, min(PIECE_BYTES, end - start))):
            if start + len(piece) < end:
                piece = piece[: piece.rfind(b"\n") + 1] or piece
            start += len(piece)
            yield _text(piece)

    def tail(self, size: int = PIECE_BYTES) -> str:
        """Return the end of the rest."""
        return _text(self._bytes(max(self.offset, self.path.stat().st_size - size), size))

    def reports(self) -> list[KernelReport]:
        """Find the kernel's reports in the rest. Leave out repeats of an earlier piece's."""
        found: list[KernelReport] = []
        for piece in self.pieces():
            earlier = {report.signature for report in found}
            found += (one for one in kernel_log.scan(piece) if one.signature not in earlier)
        return found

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
