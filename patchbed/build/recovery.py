"""Mending an object tree in which make was killed, or ran out of disk."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def guarded(objects: Path, note: Path) -> Iterator[None]:
    """`note` is there while make works, and so still there if that did not end well."""
    if note.exists():
        _drop_unfinished(objects)
    note.touch()
    yield
    note.unlink()


def _drop_unfinished(objects: Path) -> None:
    """kbuild writes .NAME.cmd after NAME. So a newer NAME is half made, yet looks up to date."""
    for record in objects.rglob(".*.cmd"):
        target = record.with_name(record.name[1:].removesuffix(".cmd"))
        with contextlib.suppress(FileNotFoundError):
            made, recorded = target.lstat(), record.lstat()
            if made.st_mtime_ns > recorded.st_mtime_ns or not recorded.st_size:
                record.unlink()
                target.unlink()
