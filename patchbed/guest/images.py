"""Noticing that the host has written over an image that a running guest may change.

The guest's caches and QEMU's then describe the old content, and must never be written to the new.
Both sides change the file's times, so the host's writes are known by QEMU having counted none.
"""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from patchbed import state
from patchbed.errors import BadInput, HostError
from patchbed.guest import disks, monitor
from patchbed.guest.machine import IMAGES, Machine
from patchbed.settings import VmSettings

MONITOR_SECONDS = 10
WRITE_SECONDS = 0.3  # QEMU counts a write only when it has ended.


@dataclass(frozen=True)
class _Stamp:
    file: tuple[int, int]  # its device and inode
    content: tuple[int, int]  # its size and ctime


@dataclass(frozen=True)
class _Note:
    """How one image was when the guest last flushed it."""

    path: Path
    stamp: _Stamp
    writes: int | None  # as QEMU had counted them


def note(machine: Machine, settings: VmSettings) -> None:
    """Record how each writable image is now. Call this when the guest has just flushed them."""
    if not settings.disk_rw or overwritten(machine):
        return
    with contextlib.suppress(HostError, BadInput):  # QEMU has ended, or an image is gone.
        writes = _writes(machine)  # first, so that a write in between counts as a later one
        noted = {
            disk.name: _Note(disk.image, stamp, writes.get(disk.name))
            for disk in disks.of(settings)
            if disk.image and disk.writable and (stamp := _stamp(disk.image))
        }
        state.save(machine.folder / IMAGES, noted)


def overwritten(machine: Machine) -> list[str]:
    """Return the disks whose images have changed since note(), though not through the guest."""
    noted = state.load(machine.folder / IMAGES, dict[str, _Note]) or {}
    suspects = []
    for name, then in noted.items():
        now = _stamp(then.path)
        if now and now.file == then.stamp.file and now != then.stamp:
            suspects.append(name)
    try:
        for seconds in (0, WRITE_SECONDS):
            if suspects:
                time.sleep(seconds)
                writes = _writes(machine)
                suspects = [name for name in suspects if writes.get(name) == noted[name].writes]
    except HostError:
        return []
    return suspects


def detach_overwritten(machine: Machine) -> None:
    """Take those images away from the guest, whose writes to them then fail."""
    if names := overwritten(machine):
        with contextlib.suppress(HostError), monitor.connected(machine, MONITOR_SECONDS) as ask:
            for name in names:
                ask("human-monitor-command", **{"command-line": f"drive_del {name}"})
        (machine.folder / IMAGES).unlink(missing_ok=True)


def _stamp(image: Path) -> _Stamp | None:
    try:
        stat = image.stat()
    except OSError:
        return None
    return _Stamp((stat.st_dev, stat.st_ino), (stat.st_size, stat.st_ctime_ns))


def _writes(machine: Machine) -> dict[str, int]:
    """Count the requests for each drive that may have changed its image."""
    with monitor.connected(machine, MONITOR_SECONDS) as ask:
        drives = ask("query-blockstats")
    kinds = "wr_operations", "unmap_operations", "flush_operations"
    return {drive["device"]: sum(drive["stats"][kind] for kind in kinds) for drive in drives}
