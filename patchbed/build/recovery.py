"""Repairing an object tree in which make was killed, or ran out of disk."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def guarded(objects: Path, note: Path) -> Iterator[None]:
    """Create the file `note` while make works. If it is still there next time, repair first."""
    if note.exists():
        _drop_unfinished(objects)
    note.touch()
    yield
    note.unlink()


def _drop_unfinished(objects: Path) -> None:
    """kbuild writes .NAME.cmd after NAME. A newer NAME is half written, but make would keep it."""
    for record in objects.rglob(".*.cmd"):
        target = record.with_name(record.name[1:].removesuffix(".cmd"))
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            made, recorded = target.lstat(), record.lstat()
            if made.st_mtime_ns > recorded.st_mtime_ns or not recorded.st_size:
                record.unlink()
                target.unlink()
