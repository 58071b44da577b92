"""Unloading and loading modules, and finding the files that they serve."""

import errno
import re
from collections.abc import Iterator
from pathlib import Path

from pbguest.exercise import files
from pbguest.exercise.system import Step, attempt, listed, run

SLOW_SECONDS = 20
# Without these, an emulator makes no device, or a needlessly large one.
PARAMETERS = {
    "gpio_mockup": "gpio_mockup_ranges=-1,8",
    "i2c_stub": "chip_addr=0x50",
    "mtdram": "total_size=1024",
    "null_blk": "gb=1 memory_backed=1",
    "softdog": "soft_noboot=1",
    "vfb": "vfb_enable=1",
}
# Where a module's files appear, and how deep to look for them.
PLACES = {
    "/dev": 2,
    "/proc": 1,
    "/proc/driver": 1,
    "/proc/fs": 1,
    "/proc/self/net": 1,
    "/proc/sys": 3,
    "/sys/bus": 1,
    "/sys/class": 2,
    "/sys/devices/platform": 1,
    "/sys/fs": 1,
    "/sys/kernel": 1,
    "/sys/kernel/debug": 1,
    "/sys/kernel/mm": 1,
}


def load(*names: str) -> Iterator[Step]:
    yield lambda: [attempt(_load, name) for name in names]


def _load(name: str) -> None:
    if not _is_loaded(name):
        run(f"modprobe {name} {PARAMETERS.get(name, '')}")


def reload(name: str) -> Iterator[Step]:
    def cycle() -> None:
        for module in reversed(_unload(name)):
            _load(module)

    try:
        yield cycle
    finally:
        attempt(_load, name)


def served(name: str) -> Iterator[Step]:
    """Use the files that appear when a module is loaded."""
    unloaded = _unload(name)
    before = _listing()
    for module in reversed(unloaded):
        _load(module)
    new = sorted(_listing() - before)
    one_of_each = {re.sub(r"\d+", "", path): path for path in reversed(new)}
    yield from files.using([*sorted(one_of_each.values()), f"/sys/module/{name}/parameters"])


def _is_loaded(name: str) -> bool:
    return Path(f"/sys/module/{name}/initstate").exists()


def _loads_slowly(name: str) -> bool:
    """A module may test itself for minutes. The guest's init has noted when it began and ended."""
    if not (times := Path(f"/run/loading-{name}")).exists():
        return False
    began, ended = map(float, times.read_text().split())
    return ended - began > max(began, SLOW_SECONDS)


def _unload(name: str) -> list[str]:
    """Return the modules that had to go first, and then its own name."""
    holders = [entry.name for entry in listed(f"/sys/module/{name}/holders")]
    others = [module for holder in holders for module in _unload(holder)]
    if _is_loaded(name):
        if _loads_slowly(name):
            raise OSError(errno.ETIME, f"loading {name} takes longer than a boot")
        run(f"rmmod {name}")
    return [*others, name]


def _listing() -> set[str]:
    def under(directory: str, depth: int) -> Iterator[str]:
        for entry in listed(directory):
            if not entry.name.isdigit():
                yield entry.path
                if depth > 1 and entry.is_dir(follow_symlinks=False):
                    yield from under(entry.path, depth - 1)

    return {path for place, depth in PLACES.items() for path in under(place, depth)}


ACTIONS = load, reload, served
