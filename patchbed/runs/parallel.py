"""Running several judges' work at once, and ending it all on an error or on Ctrl-C."""

import threading
from collections.abc import Callable, Sequence

from patchbed import process
from patchbed.runs.judge import Judge

Work = Callable[[Judge, Callable[[], bool]], None]  # given a function that says "cancelled"


def run(work: Work, judges: Sequence[Judge]) -> None:
    """The first judge works in this thread, which is the one that gets Ctrl-C."""
    first, *others = judges
    cancelled = threading.Event()
    if not others:
        return work(first, cancelled.is_set)

    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(len(others)) as pool:
        futures = [pool.submit(work, judge, cancelled.is_set) for judge in others]
        try:
            work(first, cancelled.is_set)
            for future in futures:
                future.result()
        finally:
            cancelled.set()
            while wait(futures, timeout=0.1).not_done:
                process.end_children()  # A thread may be minutes from the end of a build.
                for judge in others:
                    judge.abort()
