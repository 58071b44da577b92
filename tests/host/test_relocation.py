"""A workspace or a checkout that is copied or moved acts on itself, not on where it came from."""

import json
import shutil
import subprocess

import pytest

from patchbed.guest.machine import Machine
from patchbed.workspace import Workspace

FIRST = "Count the first", ("kernel/main.c", "return 0;", "return 20;")
WAYS = ["cp -a", "mv"]


def succeed(box, *arguments):
    outcome = box.patchbed(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def answer(box):
    return subprocess.run(
        json.loads(succeed(box, "build", "status", "--json"))["kernel"]
    ).returncode


@pytest.fixture
def relocate(tmp_path, monkeypatch):
    def go(way, top):
        subprocess.run([*way.split(), top, new := tmp_path / "new place"], check=True)
        monkeypatch.chdir(new)
        return new

    return go


def store_as_format_1(tree, source):
    state = json.loads((file := tree / ".git/patchbed.json").read_text())
    del state["format"]
    for base in state["footings"].values():
        base["source"] = str(source)
    file.write_text(json.dumps(state))


@pytest.mark.parametrize("stored_format", [1, 2])
@pytest.mark.parametrize(("way", "inside"), [("cp -a", "."), ("mv", "."), ("cp -a", "src/linux")])
def test_an_edited_tree_follows_its_source(box, monkeypatch, relocate, way, inside, stored_format):
    box.series("mine", FIRST)
    if inside == ".":
        top, root = box.linux, shutil.copytree(box.root, box.linux / ".patchbed")
    else:
        top = root = box.root
        shutil.copytree(box.linux, top / inside)
        box.write("invoke.yaml", "")
    monkeypatch.chdir(top)
    succeed(box, "edit", "--series", "mine", "--source", inside)
    if stored_format == 1:
        store_as_format_1(root / "trees/mine", top / inside)

    new = relocate(way, top)
    box.replace(new / inside / "kernel/answer.h", "1", "2")

    assert answer(box) == 22


def test_a_source_outside_the_checkout_stays_where_it_is(box, monkeypatch, relocate, tmp_path):
    box.series("mine", FIRST)
    other = shutil.copytree(box.linux, tmp_path / "other")
    shutil.copytree(box.root, box.linux / ".patchbed")
    monkeypatch.chdir(box.linux)
    succeed(box, "edit", "--series", "mine", "--source", other)
    store_as_format_1(box.linux / ".patchbed/trees/mine", other)

    relocate("cp -a", box.linux)
    box.replace(other / "kernel/answer.h", "1", "3")

    assert answer(box) == 23


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("users_file", ["notes", "build.log"])
def test_no_kernel_is_selected_in_the_new_place(box, relocate, way, users_file):
    box.write(f"build/{users_file}", "mine")
    succeed(box, "build")

    new = relocate(way, box.root)
    outcome = box.patchbed("compile-commands")

    assert (outcome.status, "no kernel has been built" in outcome.err) == (2, True)
    assert (new / "build" / users_file).read_text() == "mine"
    assert Workspace(box.root).selection.exists() == (way != "mv")


@pytest.mark.parametrize(
    ("way", "task"), [("cp -a", "status"), ("cp -al", "stop"), ("cp -al", "clean")]
)
def test_a_copy_has_neither_the_originals_guest_nor_its_boot_flags(box, relocate, way, task):
    succeed(box, "build", "boot", "--memory", "777")

    new = relocate(way, box.root)
    succeed(box, task)

    assert not (new / "build/boot.json").exists()
    assert Machine(Workspace(box.root).vm).running()
    assert "777" in (box.root / "build/boot.json").read_text()


def test_a_copy_does_not_share_a_linked_build_directory(box, relocate, tmp_path):
    (tmp_path / "disk").mkdir()
    (box.root / "build").symlink_to(tmp_path / "disk")
    succeed(box, "build", "boot")

    relocate("cp -a", box.root)

    for task in ("stop", "clean"):
        outcome = box.patchbed(task)
        assert (outcome.status, "Remove the link" in outcome.err) == (2, True)
    assert Machine(Workspace(box.root).vm).running()


def test_a_guest_that_was_moved_can_be_stopped(box, relocate):
    succeed(box, "build", "boot")
    machine = Machine(Workspace(relocate("mv", box.root)).vm)

    succeed(box, "status")
    assert machine.running()
    succeed(box, "stop")
    assert not machine.running()
