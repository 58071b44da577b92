"""The cache that all workspaces share. Entries are named by what they were made from."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from patchbed.progress import SILENT, Progress


def root() -> Path:
    return platformdirs.user_cache_path("patchbed").resolve()


def digest(*parts: object) -> str:
    """A key for values that have a stable repr: strings, bytes, numbers and their containers."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def digest_files(folder: Path, pattern: str = "**/*") -> str:
    files = sorted(path for path in folder.glob(pattern) if "__pycache__" not in path.parts)
    return digest([(str(f.relative_to(folder)), f.read_bytes()) for f in files if f.is_file()])


@contextmanager
def locked(path: Path, progress: Progress = SILENT) -> Iterator[None]:
    """Have a file or folder to ourselves."""
    from filelock import FileLock, Timeout  # Slow to import, and a warm cache needs no lock.

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{path}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.say(f"waiting for another patchbed that is using {path}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def entry(kind: str, key: str, fill: Callable[[Path], None], progress: Progress = SILENT) -> Path:
    """The folder for a key, filled first if need be. It is either whole or absent."""
    path = root() / kind / key
    if path.exists():
        return path
    with locked(path, progress):
        if not path.exists():
            partial = path.with_name(f"{key}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(path)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return path
