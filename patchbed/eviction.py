"""Keeping the cache within its size."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from patchbed import cache, process
from patchbed.progress import Progress

GIB = 1 << 30
LEASES = ".leases"


def lease(entry: Path, token: Path) -> None:
    """Keep an entry for as long as a file is locked, which may be after this process has ended."""
    (entry / LEASES).mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (entry / LEASES / cache.digest(str(token))).symlink_to(token)


def trim(limit: int, progress: Progress) -> None:
    """Drop entries, those used longest ago first, until the rest fit in so many bytes."""
    folders = (path for path in cache.root().glob("*/*") if path.parent.name != "ccache")
    entries, stamp = sorted(path for path in folders if path.is_dir()), cache.root() / "trimmed"
    # Measuring takes a second or two, and only a new kernel or source adds much.
    state = cache.digest(
        limit, [e.name for e in entries if e.parent.name in ("kernels", "sources")]
    )
    if stamp.exists() and stamp.read_text() == state:
        return
    stamp.write_text(state)
    # du fails for a file that another build deletes meanwhile, and still counts the rest.
    report = process.run(["sh", "-c", 'du -0s -B1 -- "$@"; true', "du", *entries])
    rows = (row.split("\t", 1) for row in report.split("\0")[:-1])
    sizes = {Path(path): int(size) for size, path in rows}
    excess, freed = sum(sizes.values()) - limit, 0
    for entry in sorted(sizes, key=_last_used):
        if freed < excess and _drop(entry):
            freed += sizes[entry]
    if freed:
        progress.say(f"dropped {freed / GIB:.1f} GiB from the cache, to keep to build.cache_limit")


def _last_used(entry: Path) -> float:
    with suppress(FileNotFoundError):
        return entry.stat().st_mtime
    return 0


def _drop(entry: Path) -> bool:
    """Unless it is in use."""
    try:
        descriptor = os.open(entry, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        leased = any(map(cache.is_locked, entry.glob(f"{LEASES}/*")))
        if leased or not cache.try_lock(descriptor, fcntl.LOCK_EX):
            return False
        # First out of sight, so that an interruption leaves no half of it to be found.
        shutil.rmtree(entry.rename(entry.with_name(f"dropped-{os.getpid()}-{entry.name}")))
        return True
    finally:
        os.close(descriptor)
