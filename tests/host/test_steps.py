"""What a cached step's key is made of."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from patchbed import cache, fingerprints, steps
from patchbed.source.repo import Repo
from patchbed.source.tree import Tree
from patchbed.trust import Sandboxing, Trust


@steps.cached("checks", tools=["mytool"])
def empty(entry, *arguments):
    pass


@steps.cached("checks")
def copy_of(entry, name):
    (entry / "copy").write_text(Path(name).read_text())
    steps.has_read({name: fingerprints.of_input(name)})


@steps.cached("checks")
def copy_of_a_copy(entry, name):
    (entry / "copy").write_text((copy_of(name) / "copy").read_text())


def test_a_tree_brings_its_trust_along(box):
    tree = Tree(Repo(Path("/")), "id", "origin", "6.12")
    trusts = Trust(), Trust(strangers=("a",)), Trust(strangers=("b",))
    trusts += (Trust(Sandboxing.NEVER, ("a",)),)

    entries = [empty(replace(tree, trust=trust)) for trust in trusts]

    assert len(set(entries)) == len(trusts)
    assert empty(replace(tree, origin="elsewhere", trust=Trust(Sandboxing.NEVER))) == entries[0]


def test_another_version_is_another_step(box):
    assert empty() == empty() != replace(empty, version=2)()


def test_a_tool_counts_by_its_libraries_too(box, tmp_path, monkeypatch):
    def compile_it(*words, text):
        subprocess.run(["gcc", "-xc", "-", *words], input=text.encode(), cwd=tmp_path, check=True)

    compile_it("-shared", "-olibmine.so", text="int value = 1;")
    link = "-xnone", "-L.", "-lmine", f"-Wl,-rpath,{tmp_path}", "-omytool"
    compile_it(*link, text="extern int value; int main() { return value; }")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(fingerprints, "SETTLED_NS", 0)
    before = empty()
    assert empty() == before

    compile_it("-shared", "-olibmine.so", text="int value = 2;")

    assert empty() != before


def test_what_an_inner_step_has_read_is_checked_for_the_outer_one(box, tmp_path):
    (file := tmp_path / "file").write_text("old")
    copy_of(str(file))
    first = copy_of_a_copy(str(file))

    file.write_text("new")
    assert (copy_of_a_copy(str(file)) / "copy").read_text() == "new"

    file.write_text("old")
    assert copy_of_a_copy(str(file)) == first


@pytest.mark.parametrize("argument", [Path("/etc/hosts"), print, object()])
def test_an_input_that_a_key_cannot_hold_is_an_error(box, argument):
    with pytest.raises(TypeError, match="cannot be part of a cache key"):
        empty(argument)


def test_so_is_an_input_that_is_no_argument(tmp_path):
    with pytest.raises(TypeError, match="not its arguments"):
        steps.cached("checks")(lambda entry: tmp_path)


def test_only_steps_make_entries():
    sources = Path(cache.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache.entry(" in path.read_text()] == ["steps.py"]
