"""Reading a file or a download, with a limit on its size and on the time that it takes."""

import queue
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from patchbed.errors import BadInput

MAX_LISTING_BYTES = 1 << 20  # of series.toml, and of quilt's series file
CHUNK = 64 << 10


class TooLarge(OSError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is larger than the limit of {limit >> 20} MiB")


def read(path: Path, limit: int) -> bytes:
    """Read a regular file. A device or a pipe in its place might never end."""
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file")
        if path.stat().st_size > limit:
            raise BadInput(f"{path} is larger than the limit of {limit >> 20} MiB")
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def download(chunks: Generator[bytes, None, None], *, limit: int, seconds: int) -> Iterator[bytes]:
    """Pass on what a generator downloads, or raise TooLarge or TimeoutError.

    The generator runs in a thread. A socket's own timeout does not cover the name lookup, and
    starts again with each byte, so a server that sends a trickle would never reach it.
    """
    received: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
    room, abandoned = threading.Semaphore(16), threading.Event()

    def receive() -> None:
        try:
            with closing(chunks):
                for chunk in chunks:
                    room.acquire()
                    if abandoned.is_set():
                        return
                    received.put(chunk)
            received.put(None)
        except Exception as error:
            received.put(error)

    threading.Thread(target=receive, daemon=True).start()
    deadline, size = time.monotonic() + seconds, 0
    try:
        while (left := deadline - time.monotonic()) > 0:
            try:
                item = received.get(timeout=left)
            except queue.Empty:
                break
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            if (size := size + len(item)) > limit:
                raise TooLarge(limit)
            yield item
            room.release()
        raise TimeoutError(f"timed out, since it took more than {seconds} s")
    finally:
        abandoned.set()
        room.release()
