"""The cache, as the threads of one process share it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from patchbed import cache

OPEN = Path("/proc/self/fd")


def test_threads_that_hold_one_folder_share_one_descriptor(tmp_path):
    cache.hold(tmp_path)
    descriptors = len(list(OPEN.iterdir()))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cache.hold, [tmp_path] * 5000))

    assert len(list(OPEN.iterdir())) == descriptors
