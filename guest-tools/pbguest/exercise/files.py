"""Reading and writing files under /dev, /proc and /sys, but none that the guest lives on."""

import contextlib
import functools
import itertools
import mmap
import os
import re
import select
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pbguest.exercise import storage
from pbguest.exercise.system import Step, attempt, closing, listed, read, write

MOST_FILES, MOST_IN_ONE_PLACE, MOST_OF_A_NAME, IN_A_STEP = 200, 60, 2, 10
ROOTS = "/dev", "/proc", "/proc/self", "/proc/self/net", "/sys"
# These are large, and much the same throughout.
NOT_SEARCHED = re.compile(
    r"/proc/(\d+|self/(task|fd|fdinfo|map_files|net)|irq/\d\d+)|/sys/(firmware|dev)"
    r"|/sys/kernel/(slab/(?!kmalloc-64$).*|irq/\d\d+|btf|debug/(tracing|gcov|slab))"
    r"|/sys/kernel/tracing/(events/.*|per_cpu/cpu[1-9].*)|/sys/module/[^/]+/(sections|notes)"
    r"|/sys/devices/(LNXSYSTM.*|virtual/tty/.*|.*/power)"
)
# Reading these never ends, takes something from its owner, or touches hardware.
NOT_OPENED = re.compile(
    r"/dev/(k?mem|port|kmsg|console|tty|hvc|vport|vd|snapshot|nvram|cpu/|watchdog|root).*"
    r"|/proc/(kmsg|kcore|kallsyms|kpage.*|sysrq-trigger|bus/.*|self/(mem|fail-nth|make-it-fail))"
    r"|/sys/kernel/debug/(kmemleak|provoke-crash/.*|fail.*)|/sys/kernel/tracing/.*_functions.*"
    r"|/sys/devices/pci.*/(config|rom|resource\d.*|vpd)"
)
# Writing to these could end the guest, cut it off, blind it, or is meant to cause a report.
NOT_WRITTEN = re.compile(
    r"/sys/(power|firmware|devices/(pci|pnp|system/(memory|clock))|bus/(pci|virtio)|kernel/slab)"
    r"|virtio|serial|eth0|/proc/sys/kernel/(tainted|printk|sysrq|modprobe|cad_pid|ctrl-alt-del)"
    r"|panic|crash|oops|warn|[/_-]bug|inject|fail|[/_-]fault|error|poison|corrupt|trigger|kill"
    r"|reboot|kexec|freeze|_disabled$|watchdog|lockup|hung_task|stall|rcu|lockdep|kmemleak|printk"
    r"|/(uevent|bind|unbind|remove|delete|current_tracer|enable|max_lock_depth)$|torture|kunit"
)


def named(*names: str) -> Iterator[Step]:
    """Use the files and directories that have these names. parameters/NAME is a module's."""
    wanted, seen = {name for name in names if "/" not in name}, Counter[str]()
    parameters = (Path("/sys/module").glob(f"*/{name}") for name in names if name not in wanted)
    yield from using(map(str, itertools.chain(*parameters)))

    def search(directory: str) -> Iterator[str]:
        for entry in listed(directory):
            if entry.name in wanted and seen[entry.name] < MOST_OF_A_NAME:
                seen[entry.name] += 1
                yield entry.path
            if entry.is_dir(follow_symlinks=False) and not NOT_SEARCHED.fullmatch(entry.path):
                yield from search(entry.path)

    yield from using([path for root in ROOTS if wanted for path in search(root)])


def using(places: Iterable[str]) -> Iterator[Step]:
    """Yield steps that use these files, and those in these directories."""
    found = (itertools.islice(_files(_resolved(place)), MOST_IN_ONE_PLACE) for place in places)
    paths = [path for path in dict.fromkeys(itertools.chain(*found)) if not NOT_OPENED.match(path)]
    for start in range(0, min(len(paths), MOST_FILES), IN_A_STEP):
        yield functools.partial(_use_each, paths[start : start + IN_A_STEP])


def _resolved(path: str) -> str:
    return os.path.realpath(path) if path.startswith("/sys/") else path


def _files(path: str) -> Iterator[str]:
    if not Path(path).is_dir():
        yield path
    entries = (entry for entry in listed(path) if not entry.is_symlink())
    for entry in sorted(entries, key=lambda entry: entry.is_dir()):
        if entry.name != "power":
            yield from _files(entry.path) if entry.is_dir() else [entry.path]


def _use_each(paths: Iterable[str]) -> None:
    for path in paths:
        attempt(_use, path)


def _use(path: str) -> None:
    mode = Path(path).lstat().st_mode
    if stat.S_ISBLK(mode):
        storage.use_disk(Path(path).name)
    elif stat.S_ISCHR(mode):
        _use_device(path)
    elif stat.S_ISREG(mode):
        value = read(path) if mode & stat.S_IRUSR else None
        if mode & stat.S_IWUSR and not NOT_WRITTEN.search(path):
            for text in _values(path, value):
                attempt(write, path, text)


def _values(path: str, old: bytes | None) -> list[bytes]:
    """Return what to write to a file. The last one leaves it as it was."""
    if old is None:
        return [b"1"]
    if chosen := re.search(rb"\[(\S+)\]", old):
        return [*old.replace(chosen[0], b"").split()[:4], chosen[1]]
    other = {b"0": b"1", b"1": b"0", b"N": b"Y", b"Y": b"N"}.get(old.strip())
    if other and not path.startswith("/proc/sys/net/"):
        return [other, old]
    return [old] if old.count(b"\n") <= 1 else []


def _use_device(path: str) -> None:
    with closing(os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)) as device:
        select.select([device], [device], [], 0)
        attempt(os.read, device, 4096)
        attempt(os.write, device, bytes(64))
        with contextlib.suppress(OSError, ValueError):
            mmap.mmap(device, mmap.PAGESIZE).close()


ACTIONS = (named,)
