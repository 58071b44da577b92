"""Giving a restored guest the modules that have been edited since it was saved."""

import filecmp
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed import cache
from patchbed.errors import HostError
from patchbed.guest import archive
from patchbed.kbuild.kernel import Kernel

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

REQUESTED = "/run/requested"  # in the guest: each name that its boot has given to modprobe
MOST_BYTES = 16 << 20  # More would take longer to send than to boot.


def tried_at_boot(guest: "Guest") -> list[str]:
    """Their files' names. One whose init failed is not loaded, but has run all the same."""
    if not guest.kernel.modules.exists():
        return []
    names = f"$(busybox awk '{{print $1}}' /proc/modules {REQUESTED} 2>/dev/null)"
    listing = guest.tool(f"modprobe -aqD {names} || true")
    return [Path(word).name for word in listing.decode(errors="replace").split() if ".ko" in word]


def edited(saved: Path, kernel: Kernel, tried: Collection[str]) -> list[str] | None:
    """Those that differ from the kernel's in the cache entry `saved`. None if it must boot."""
    if saved == kernel.path:
        return []
    if not cache.whole(saved):
        return None
    old, new = saved / kernel.modules.name, kernel.modules
    if (names := _files(new)) != _files(old):
        return None
    _, changed, unreadable = filecmp.cmpfiles(old, new, names, shallow=False)
    if unreadable or any(not name.endswith(".ko") or Path(name).name in tried for name in changed):
        return None
    return changed if sum((new / name).stat().st_size for name in changed) <= MOST_BYTES else None


def send(guest: "Guest", names: Sequence[str]) -> None:
    if names:
        from patchbed.guest.reply import Reply  # It brings paramiko.

        errors = Reply(guest.settings)
        with archive.Upload({name: guest.kernel.modules / name for name in names}) as chunks:
            if guest.execute("busybox tar -xoC /usr", errors.add, errors.add, stdin=chunks):
                raise HostError(f"it takes no new modules: {errors.text}")


def _files(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
