"""Repairing an object tree in which make was killed, or ran out of disk."""

import contextlib
import stat
from collections.abc import Iterator
from pathlib import Path

from patchbed import gate


@contextlib.contextmanager
def guarded(objects: gate.Directory, note: Path) -> Iterator[None]:
    """Create the file `note` while make works. If it is still there next time, repair first."""
    if note.exists():
        _drop_unfinished(objects)
    note.touch()
    yield
    note.unlink()


def _drop_unfinished(objects: gate.Directory) -> None:
    """kbuild writes .NAME.cmd after NAME. A newer NAME is half written, but make would keep it."""
    for record in (path for path in map(Path, objects.walk()) if path.match(".*.cmd")):
        target = record.parent / record.name[1:].removesuffix(".cmd")
        made, recorded = objects.stat(target), objects.stat(record)
        if not (made and recorded and stat.S_ISREG(made.st_mode)):
            continue
        if made.st_mtime_ns > recorded.st_mtime_ns or not recorded.st_size:
            objects.remove(record, target)
