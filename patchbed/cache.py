"""The cache that all workspaces share. It stores, locks and holds entries."""

import fcntl
import hashlib
import json
import os
import re
import shlex
import stat
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from patchbed import gate, process
from patchbed.errors import HostError
from patchbed.progress import SILENT, Progress
from patchbed.workspace import PROGRAM

SIZES = ".sizes"  # In each entry: the size of every file that it was made with.
PARTIAL = ".partial"  # after the name of an entry that is being made
FIT_FOR_KBUILD = re.compile(r"[\w./+-]+", re.ASCII)
OWN_CCACHE = "own-ccache"  # In the root. It has no entries, since ccache keeps to its own limit.
ELSEWHERE = Path("/var/tmp")
TRIM_REQUEST = "trim-wanted"  # In the root: since the last trim, an entry grew or was released.
DURATIONS = "durations.json"  # In the root: how long each slow step took the last time.
ON_DEMAND = "on-demand"  # In the root: the entries of tools/ that go on PATH.
# These kinds serve many kernels and are slow to make, so a process holds them until it ends.
LASTING = ("sources", "images", "tools", "bench")
MOST_OF_COMMAND = 200  # characters, in a message about who holds a lock

_held: dict[Path, int] = {}
_swapping = threading.Lock()
_listeners: list[Callable[[], None]] = []


def root() -> Path:
    """The user's cache folder, unless its path has a space or the like, which kbuild refuses."""
    usual = platformdirs.user_cache_path("patchbed").resolve()
    if FIT_FOR_KBUILD.fullmatch(str(usual)):
        return usual
    other = ELSEWHERE / f"patchbed-{digest(os.getuid(), str(usual))}"
    other.mkdir(mode=0o700, exist_ok=True)
    if (found := other.lstat()).st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise HostError(f"{other} is not yours. Set XDG_CACHE_HOME to a path with no spaces.")
    return other


def digest(*parts: object) -> str:
    """A key for values that have a stable repr: strings, bytes, numbers and their containers."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def digest_files(folder: Path, pattern: str = "**/*") -> str:
    files = sorted(path for path in folder.glob(pattern) if "__pycache__" not in path.parts)
    return digest([(str(f.relative_to(folder)), f.read_bytes()) for f in files if f.is_file()])


@contextmanager
def locked(path: Path, progress: Progress = SILENT) -> Iterator[None]:
    """Take the exclusive lock of a file or folder, waiting for it if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{path}.lock").open("a+", errors="replace") as lock:
        if not try_lock(lock.fileno(), fcntl.LOCK_EX):
            lock.seek(0)
            holder = lock.read(MOST_OF_COMMAND) or "another patchbed"
            is_own = holder.startswith(f"process {os.getpid()} ")
            waiting = f"waiting for {holder}, which is using {path}"
            with (SILENT if is_own else progress).step(waiting):
                _wait_for(lock.fileno())
        with suppress(OSError):  # The disk may be full.
            lock.truncate(0)
            command = shlex.join([PROGRAM, *sys.argv[1:]])
            os.write(lock.fileno(), os.fsencode(f"process {os.getpid()} ({command})"))
        try:
            with process.holding(lock.fileno()):
                yield
        finally:  # Closing is not enough while another thread's child has it open too.
            fcntl.flock(lock, fcntl.LOCK_UN)


def _wait_for(descriptor: int) -> None:
    """No signal reaches a thread in the background, so that one must look up now and then."""
    while process.cancellation.get() and not try_lock(descriptor, fcntl.LOCK_EX):
        process.raise_if_cancelled()
        time.sleep(0.1)
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Whether some process has an exclusive lock on a file."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return not try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def hold(path: Path) -> None:
    """Mark a folder as just used, and keep it from eviction until it is released."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        with _swapping:
            previous, _held[path] = _held.get(path), descriptor
        if previous:
            os.close(previous)
        os.utime(path)


def was_used() -> bool:
    """Whether this process holds any entry."""
    return bool(_held)


def release() -> None:
    """Release all that this process holds."""
    while _held:
        os.close(_held.popitem()[1])


def release_kernels(*, but: Collection[Path] = ()) -> None:
    """Release the kernels that this process holds, and what was made from them."""
    with _swapping:
        finished = (path for path in list(_held) if path.suffix != PARTIAL and path not in but)
        done = [path for path in finished if path.parent.name not in LASTING]
        for path in done:
            os.close(_held.pop(path))


@contextmanager
def scope() -> Iterator[None]:
    """For one round of a long task: the kernels first used in it may be evicted after it."""
    before = set(_held)
    try:
        yield
    finally:
        release_kernels(but=before)
        _request_trim()


def whole(path: Path) -> bool:
    """Whether an entry is there, with no file of it deleted or cut short. If so, it is held."""
    hold(path)
    try:
        sizes = json.loads((path / SIZES).read_text())
        return all(os.lstat(f"{path}/{name}").st_size == size for name, size in sizes.items())
    except (FileNotFoundError, ValueError):
        return False


def entry(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """Make a new entry, by giving `fill` an empty directory. steps.py decides when to."""
    path = root() / kind / name
    (partial := path.with_name(name + PARTIAL)).mkdir(parents=True)
    try:
        hold(partial)
        fill(partial)
        seal(partial)
        partial.rename(path)
        hold(path)
    finally:
        os.close(_held.pop(partial))
        gate.delete(partial)
        _request_trim()  # Even a build that failed has left objects in its source.
    for listener in _listeners:
        listener()
    return path


def entry_of(path: Path) -> Path:
    """The entry that a path lies in."""
    return root().joinpath(*path.relative_to(root()).parts[:2])


@contextmanager
def on_new_entry(listener: Callable[[], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _request_trim() -> None:
    with suppress(OSError):  # The disk is full, or the cache has been deleted.
        (root() / TRIM_REQUEST).touch()


def take_trim_request() -> bool:
    """Whether any process has asked for a trim since the last call."""
    with suppress(FileNotFoundError):
        (root() / TRIM_REQUEST).unlink()
        return True
    return False


def seal(folder: Path) -> None:
    """Record the size of each file, for whole()."""
    files = (path for path in folder.rglob("*") if not path.is_dir())
    sizes = {str(path.relative_to(folder)): path.lstat().st_size for path in files}
    (folder / SIZES).write_text(json.dumps(sizes))
