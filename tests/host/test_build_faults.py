"""A build under signals, a full disk, a damaged cache and company. The next one must work."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from patchbed import cache, eviction
from patchbed.progress import SILENT

BUILD = [sys.executable, "-m", "invoke", "build", "--series", "mine"]
# For each stage: a program, and a word that it is given then.
STAGES = {
    "unpacking": ("tar", "-xf"),
    "applying": ("git", "apply"),
    "building": ("make", "bzImage"),
}


@pytest.fixture(autouse=True)
def series(box, tmp_path, monkeypatch):
    # held_at() puts its shim there. It stays, since another make would be another toolchain.
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    box.series("mine", ["Raise the answer", ("kernel/answer.h", "1", "2")])
    before = [cache.digest_files(folder) for folder in (box.linux, box.root / "patches")]
    yield
    assert [cache.digest_files(folder) for folder in (box.linux, box.root / "patches")] == before


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def unlocked():
    return not any(map(cache.is_locked, cache.root().glob("*/*.lock")))


def living(group):
    """Its processes, but for those that only wait to be reaped."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, its_group = stat.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.append(stat.parent.name)
    return found


@contextlib.contextmanager
def held_at(stage, folder):
    """A build that waits just after a stage's program, for as long as folder/held exists."""
    program, word = STAGES[stage]
    shim, held = folder / "bin" / program, folder / "held"
    shim.parent.mkdir()
    shim.write_text(
        f'#!/bin/sh\n{shutil.which(program)} "$@" || exit\ncase " $* " in *" {word} "*)\n'
        f"[ -e {held}.wanted ] || exit 0\n"
        f"touch {held}; while [ -e {held} ]; do sleep 0.02; done\nesac\n"
    )
    shim.chmod(0o755)
    (wanted := held.with_suffix(".wanted")).touch()
    with subprocess.Popen(BUILD, stderr=subprocess.PIPE, start_new_session=True) as build:
        try:
            wait_for(lambda: held.exists() or build.poll() is not None)
            wanted.unlink()
            yield build
        finally:
            held.unlink(missing_ok=True)


@pytest.mark.parametrize(("name", "why"), [("SIGINT", "interrupted"), ("SIGKILL", "killed")])
def test_an_unfinished_build_leaves_no_kernel_selected(box, tmp_path, name, why):
    box.build("--series", "none")

    with held_at("building", tmp_path) as build:
        assert "a build is under way" in box.refuses("boot")
        build.send_signal(signal.Signals[name])
        build.communicate(timeout=30)
        wait_for(unlocked)

    assert f"the last build was {why}" in box.refuses("boot")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("stage", STAGES)
def test_a_signal(box, tmp_path, stage, name):
    with held_at(stage, tmp_path) as build:
        build.send_signal(signal.Signals[name])
        ending = build.communicate(timeout=30)[1].splitlines()[-1]
        wait_for(lambda: unlocked() and not living(build.pid))

    if name != "SIGKILL":
        assert (build.returncode, ending) == (130, b"patchbed: interrupted")
    assert box.answer("--series", "mine") == 2
    assert ("  CC " in (box.root / "build/build.log").read_text()) == (stage != "building")


def test_an_object_that_was_cut_short_is_not_taken_for_done(box, tmp_path):
    with held_at("building", tmp_path) as build:
        build.kill()
    [made] = cache.root().glob("sources/*/linux/.obj*/kernel/main.o")
    made.write_bytes(b"")

    assert box.answer("--series", "mine") == 2


@pytest.mark.parametrize("free", [0, 40, 100, 160, 220], ids="{} KiB".format)
def test_a_full_disk(tmp_path, free):
    disk = Path(os.environ["XDG_CACHE_HOME"])
    disk.mkdir()
    script = f"""
        head -c {8192 - free}K /dev/zero >{disk}/ballast
        "$@"; echo "$?"; rm {disk}/ballast
        "$@" 2>&1 && "$({sys.executable} -m invoke status | sed -n 's/^kernel *//p')"
    """
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", disk]

    run = subprocess.run([*small, "sh", "-c", script, "sh", *BUILD], capture_output=True, text=True)

    assert run.stdout.splitlines()[0] == "3", run.stderr
    assert "No space left on device" in run.stderr
    assert run.returncode == 2, run.stdout


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 9)])
def test_a_damaged_kernel_is_never_booted_and_is_made_again(box, damage):
    damage(Path(box.build("--series", "mine")["kernel"]))

    assert "no longer whole in the cache" in box.refuses("boot")
    assert box.answer("--series", "mine") == 2


@pytest.mark.parametrize("part", ["", "git", "git/objects", "linux", "linux/kernel", "notes"])
def test_a_source_that_lost_a_folder(box, part):
    box.build()
    [source] = cache.root().glob("sources/*/")
    shutil.rmtree(source / part)

    first = box.invoke("build", "--series", "mine")

    assert first.status == 0 or (first.status == 3 and "is damaged" in first.err)
    assert box.answer("--series", "mine") == 2


@pytest.mark.parametrize(
    "files", ["git/index", "git/objects/??/*", "git/objects/pack/*.pack", "git/objects/pack/*.idx"]
)
def test_a_source_with_files_cut_short(box, files):
    box.build()
    for path in cache.root().glob(f"sources/*/{files}"):
        path.chmod(0o644)
        os.truncate(path, 20)

    first = box.invoke("build", "--series", "mine")

    assert (first.status, "is damaged" in first.err) == (3, True), first.err
    assert box.answer("--series", "mine") == 2


def test_a_stale_state_file_gets_nobody_killed(box):
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as bystander:
        box.write("build/vm/alive", "")
        box.write(
            "build/vm/state.json", json.dumps({"group": bystander.pid, "port": 1, "accel": "tcg"})
        )

        outcome = box.invoke("stop", "clean")

        survived = bystander.poll() is None
        bystander.kill()
    assert (survived, outcome.status) == (True, 0)
    assert "no guest is running" in outcome.err


@pytest.mark.parametrize("where", ["work space", "another"])
def test_two_builds_at_once_take_turns(box, tmp_path, where):
    shutil.copytree(box.root, tmp_path / "another")
    command = [*BUILD[:-1], "none", "status", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with held_at("building", tmp_path) as first:
        second = subprocess.Popen(command, cwd=tmp_path / where, **pipes)
        assert "waiting for process" in second.stderr.readline()
        (tmp_path / "held").unlink()
        assert first.wait(timeout=30) == 0

    kernel = json.loads(second.communicate(timeout=30)[0])["kernel"]
    assert subprocess.run(kernel).returncode == 1
    assert box.answer("--series", "mine") == 2


def test_the_cache_drops_what_was_used_longest_ago_but_nothing_in_use(tmp_path):
    def entry(name):
        return cache.entry("kernels", name, lambda new: (new / "file").write_bytes(bytes(1 << 20)))

    entries = held, booted, _, _ = [entry(name) for name in ("held", "booted", "old", "new")]
    cache.release()
    cache.hold(held)
    eviction.lease(booted, tmp_path / "guest.lock")
    for age, path in enumerate(entries):
        os.utime(path, (age, age))

    with cache.locked(tmp_path / "guest"):
        eviction.trim(7 << 19, SILENT)

    assert [path.name for path in entries if path.exists()] == ["held", "booted", "new"]
