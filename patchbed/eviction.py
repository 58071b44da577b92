"""Keeping the cache within build.cache_limit."""

import fcntl
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import cache, gate, process, state
from patchbed.progress import Progress

GIB = 1 << 30
PUT_OFF_SECONDS = 300
LEASES = ".leases"
LEDGER = "sizes.json"  # in the cache's root


@dataclass(frozen=True)
class _Ledger:
    """What the last trim found. Its keys are the entries' paths."""

    limit: int | None = None
    entries: dict[str, tuple[int, int]] = field(default_factory=dict)  # each one's mtime and size
    measured: dict[str, float] = field(default_factory=dict)  # when each large one was measured


def lease(entry: Path, token: Path) -> None:
    """Keep an entry for as long as a file is locked, which may be after this process has ended."""
    (entry / LEASES).mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (entry / LEASES / cache.digest(str(token))).symlink_to(token)


@contextmanager
def limited(
    limit: int, progress: Progress, *, spare: Callable[[], Collection[Path]] = tuple
) -> Iterator[None]:
    """Trim the cache after each new entry in this block, and at its end even if it fails."""

    def keep_to_limit() -> None:
        if cache.was_used():
            trim(limit, progress, spare=spare())

    with cache.on_new_entry(keep_to_limit):
        try:
            yield
        except Exception:
            keep_to_limit()
            raise
        keep_to_limit()


def trim(limit: int, progress: Progress, *, spare: Collection[Path] = ()) -> None:
    """Drop entries, those used longest ago first, until the rest fit in `limit` bytes.

    Entries in use stay, and so do the `spare` ones. If nothing has changed, nothing is measured.
    """
    root = cache.root()
    kinds = (kind for kind in root.glob("*/") if kind.name != cache.OWN_CCACHE)
    entries = sorted(entry for kind in kinds for entry in kind.glob("*/"))
    ledger = state.load(root / LEDGER, _Ledger) or _Ledger()
    known = {Path(name): row for name, row in ledger.entries.items()}
    changed = cache.take_trim_request() or ledger.limit != limit or {*known} != {*entries}
    if not (entries and changed):
        return

    # Measuring a source takes a second or two, so only those used since the last time are measured.
    # One that is locked may still be growing: its size is not to be trusted next time.
    times = {entry: _last_used(entry) for entry in entries}
    busy = set(filter(_is_busy, entries))
    sizes = {entry: size for entry, (used, size) in known.items() if times.get(entry) == used != 0}
    # And a large one not after each edit. It stays due, for a later trim.
    now = time.time()
    measured = {Path(name): at for name, at in ledger.measured.items()}
    put_off = {
        entry
        for entry, at in measured.items()
        if entry in times and entry not in sizes and _is_recent(at, now)
    }
    sizes |= {entry: known[entry][1] for entry in put_off}
    fresh = _measure([entry for entry in entries if entry not in sizes])
    sizes |= fresh
    measured |= dict.fromkeys(fresh, now)

    excess, freed = sum(sizes.values()) - limit, 0
    for entry in sorted(sizes, key=times.__getitem__):
        if freed < excess and entry not in spare and _drop(entry):
            freed += sizes.pop(entry)
    if freed:
        progress.say(f"dropped {freed / GIB:.1f} GiB from the cache, to keep to build.cache_limit")

    due = busy | put_off
    rows = {str(entry): (0 if entry in due else times[entry], sizes[entry]) for entry in sizes}
    large = {str(entry): at for entry, at in measured.items() if sizes.get(entry, 0) >= GIB}
    with suppress(OSError):  # On a full disk, the task's own error is the one to show.
        state.save(root / LEDGER, _Ledger(limit, rows, large))


def measure_ahead() -> None:
    """Measure the large entries that are being built in and are due, so that a trim need not."""
    file, now = cache.root() / LEDGER, time.time()
    ledger = state.load(file, _Ledger) or _Ledger()
    due = (Path(name) for name, at in ledger.measured.items() if not _is_recent(at, now))
    sizes = _measure(list(filter(_is_busy, due)))
    ledger.entries.update({str(entry): (0, size) for entry, size in sizes.items()})
    ledger.measured.update({str(entry): now for entry in sizes})
    if sizes:
        with suppress(OSError):
            state.save(file, ledger)


def _is_recent(measured: float, now: float) -> bool:
    return 0 <= now - measured < PUT_OFF_SECONDS


def _is_busy(entry: Path) -> bool:
    """A source has a lock beside it, and one inside for each further lane."""
    lanes = entry.glob("*.lock") if entry.parent.name == "sources" else ()
    return any(map(cache.is_locked, [Path(f"{entry}.lock"), *lanes]))


def _measure(entries: list[Path]) -> dict[Path, int]:
    if not entries:
        return {}
    # du fails if another build deletes a file meanwhile, but it still counts the rest.
    report = process.run(["sh", "-c", 'du -0s -B1 -- "$@"; true', "du", *entries])
    rows = (row.split("\t", 1) for row in report.split("\0")[:-1])
    return {Path(path): int(size) for size, path in rows}


def _last_used(entry: Path) -> int:
    with suppress(FileNotFoundError):
        return entry.stat().st_mtime_ns
    return 0


def _drop(entry: Path) -> bool:
    """Delete an entry unless it is in use. Return whether it was deleted."""
    try:
        descriptor = os.open(entry, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        leased = any(map(cache.is_locked, entry.glob(f"{LEASES}/*")))
        if leased or not cache.try_lock(descriptor, fcntl.LOCK_EX):
            return False
        # Rename it first, so that an interruption leaves no half entry under its key.
        gate.delete(entry.rename(entry.with_name(f"dropped-{os.getpid()}-{entry.name}")))
        return True
    finally:
        os.close(descriptor)
