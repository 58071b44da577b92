"""Work that goes on in another thread, and that ends at once if the first is interrupted."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from patchbed import process

NICENESS = 5  # On a small host, the first thread's guest comes first.


@contextmanager
def doing(
    work: Callable[[], None],
    *,
    niceness: int = NICENESS,
    abort: Callable[[], None] = lambda: None,
) -> Iterator[Callable[[], None]]:
    """Begin some work, and yield a function that waits for it and raises what it has raised.

    If it has not ended with the block, it gets a KeyboardInterrupt. `abort` must then end
    whatever it may be waiting for, other than a tool or a lock.
    """
    cancelled = threading.Event()

    def begin() -> None:
        os.nice(niceness)  # In Linux, that holds for one thread and its children.
        process.cancellation.set(cancelled)
        work()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(begin)
        try:
            yield future.result
        finally:
            cancelled.set()
            while wait([future], timeout=0.1).not_done:
                process.end_children()
                abort()
