"""Holding entries of the cache, and keeping it to its limit."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from patchbed import cache, eviction
from patchbed.progress import SILENT

OPEN = Path("/proc/self/fd")


def test_threads_that_hold_one_folder_share_one_descriptor(tmp_path):
    cache.hold(tmp_path)
    descriptors = len(list(OPEN.iterdir()))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cache.hold, [tmp_path] * 5000))

    assert len(list(OPEN.iterdir())) == descriptors


def mebibyte(name):
    return cache.entry("kernels", name, lambda new: (new / "file").write_bytes(bytes(1 << 20)))


def test_a_long_task_keeps_to_the_limit_as_it_goes(box):
    counts = []
    with eviction.limited(7 << 19, SILENT):
        base = mebibyte("base")
        for step in range(6):
            with cache.scope():
                assert mebibyte(f"step-{step}").exists()
                counts.append(len(list(base.parent.glob("*/"))))

    assert (counts, base.exists()) == ([2, 3, 3, 3, 3, 3], True)


@pytest.mark.parametrize(
    "command", [["review", "--series", "mine"], ["build", "--config", "CONFIG_HAVE_MAGIC=y"]]
)
def test_every_task_keeps_to_the_limit_even_if_it_fails(box, monkeypatch, command):
    box.series("mine", ["Break it", ("kernel/main.c", "", "not C\n")])
    selected = Path(box.build()["kernel"])
    unused = mebibyte("unused")
    cache.release()
    monkeypatch.setattr(eviction, "GIB", 1)

    assert box.invoke(*command).status != 0

    assert not unused.exists()
    assert selected.exists() == (command[0] == "review")


def test_only_what_may_have_grown_is_measured(box, monkeypatch):
    box.build()
    measured, measure = [], eviction._measure
    monkeypatch.setattr(eviction, "_measure", lambda some: measured.append(some) or measure(some))

    box.build()
    assert measured == []

    with eviction.limited(eviction.GIB, SILENT):
        mebibyte("first")
        measured.clear()
        second = mebibyte("second")
    assert measured == [[second]]
