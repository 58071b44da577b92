"""`clean` deletes what patchbed made, and patchbed overwrites nothing else in build/."""

import fcntl
import re
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest

from patchbed import build_folder, cache, eviction, state
from patchbed.workflows import clean
from patchbed.workspace import Workspace

SOURCE = "".join(path.read_text() for path in Path(cache.__file__).parent.rglob("*.py"))
OBJECTS = [".config", "vmlinux", "mail/0001.patch"]
OUR_NAMES = ["build.log", "selection.json", "vm/disk.img", "results/junit.xml", "review/notes"]


def write(box, names):
    for name in names:
        box.write(f"build/{name}", "mine")
    return dict.fromkeys(names, "mine")


def left(folder):
    found = (path for path in folder.rglob("*") if path.is_file() or not any(path.iterdir()))
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in found}


def succeed(box, *arguments):
    outcome = box.invoke(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


@pytest.mark.parametrize("tasks", ["clean", "status clean", "build clean"])
@pytest.mark.parametrize("names", [OBJECTS, OBJECTS + OUR_NAMES], ids=["other-names", "our-names"])
def test_the_users_files_are_neither_overwritten_nor_deleted(box, names, tasks):
    mine = write(box, names)

    succeed(box, *tasks.split())

    assert left(box.root / "build") == mine


def test_a_name_that_the_user_takes_later_stays_the_users(box):
    kernel = box.build()["kernel"]
    mine = write(box, ["results/numbers.csv", "vm/disk.img"])

    assert kernel in succeed(box, "status").out
    assert Workspace(box.root).results == box.root / "build/patchbed-output/results"
    succeed(box, "clean")
    assert left(box.root / "build") == mine


def test_a_link_named_build_stays_with_the_users_files_behind_it(box, tmp_path):
    (tmp_path / "disk").mkdir()
    (box.root / "build").symlink_to(tmp_path / "disk")
    mine = write(box, OBJECTS)

    succeed(box, "build", "clean")

    assert left(box.root / "build") == mine


def test_a_file_named_build_stays(box):
    script = box.write("build", "mine")

    succeed(box, "clean")

    assert script.read_text() == "mine"


def test_a_task_that_makes_nothing_leaves_nothing(box):
    succeed(box, "status")
    assert not (box.root / "build").exists()

    (box.root / "build").mkdir()
    succeed(box, "status")
    assert list((box.root / "build").iterdir()) == []


def test_clean_stops_the_guest(box):
    box.build()
    state.save(box.root / "build" / build_folder.RECORD, {"made": build_folder.NAMES})
    with box.write("build/vm/alive", "").open() as token:
        fcntl.flock(token, fcntl.LOCK_EX)
        guest = subprocess.Popen(["sleep", "60"], stdin=token, start_new_session=True)
    state.save(box.root / "build/vm/state.json", {"group": guest.pid, "port": 1, "accel": "tcg"})

    succeed(box, "clean")

    assert (guest.wait(timeout=10), (box.root / "build").exists()) == (-9, False)


def test_a_cache_that_is_a_link_keeps_the_users_files(box, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/patchbed").symlink_to(box.write("disk/photos/a", "mine").parents[1])

    succeed(box, "build", "clean", "--cache")

    assert left(box.root / "disk") == {"photos/a": "mine"}


@pytest.mark.parametrize("workspace", ["work space", "linux"], ids=["this", "another"])
def test_nothing_is_deleted_under_a_running_command(box, tmp_path, workspace):
    kernel = Path(box.build()["kernel"])

    with clean.held_off(Workspace(tmp_path / workspace)):
        outcome = box.invoke("clean", "--cache")

    assert (outcome.status, "another patchbed command is using" in outcome.err) == (3, True)
    assert kernel.exists()
    assert (box.root / "build/selection.json").exists() == (workspace == "work space")


def test_the_cache_stays_while_another_workspaces_guest_runs(box, tmp_path):
    kernel = Path(box.build()["kernel"])
    with (tmp_path / "alive").open("w") as token:
        fcntl.flock(token, fcntl.LOCK_EX)
        eviction.lease(kernel.parent, tmp_path / "alive")

        outcome = box.invoke("clean", "--cache")

    assert (outcome.status, f"the guest in {tmp_path} " in outcome.err) == (3, True)
    assert kernel.exists()


def test_every_name_that_the_code_uses_in_build_is_listed():
    used = re.findall(r'(?:\.build / f?["\']|state="build/)([\w.-]+)(?=["\'/])', SOURCE)
    unlisted = {name for name in used if not any(fnmatch(name, n) for n in build_folder.NAMES)}

    assert "build.log" in used
    assert unlisted <= {"mail", "journal"}  # They are inside review/.


def test_every_name_that_the_code_uses_in_the_cache_is_listed():
    used = set(
        re.findall(r'(?:root\(\) / |(?:cache\.entry|cached|Step)\([\w, ]*)"([\w.-]+)"', SOURCE)
    )

    assert "kernels" in used
    assert used - set(clean.CACHE_NAMES) == set()
