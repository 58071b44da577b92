"""The cache, as the threads of one process share it."""

import os
from concurrent.futures import ThreadPoolExecutor

from patchbed import cache


def test_threads_that_hold_one_folder_share_one_descriptor(tmp_path):
    cache.hold(tmp_path)
    descriptors = len(os.listdir("/proc/self/fd"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cache.hold, [tmp_path] * 5000))

    assert len(os.listdir("/proc/self/fd")) == descriptors
