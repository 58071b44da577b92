"""The gate, and the audit that keeps all other code behind it."""

import os

import audit
import pytest

from patchbed import files, gate, process, sandbox


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("mine")
    yield tmp_path / "outside"
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {
        "file": "mine"
    }


@pytest.fixture
def root(tmp_path, outside):
    (root := tmp_path / "root/sub").mkdir(parents=True)
    (root / "own").write_text("theirs")
    root = root.parent
    links = {"absolute": outside, "relative": "../outside", "last": outside / "file"}
    links |= {"chain": "sub/../relative", "loop": "loop", "inner": "sub", "full": root / "sub/own"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "fifo")
    return root


ESCAPES = (
    "../outside/file",
    "sub/../../outside/file",
    "absolute/file",
    "relative/file",
    "chain/file",
)


@pytest.mark.parametrize("inner_links", [False, True])
@pytest.mark.parametrize("name", [*ESCAPES, "{outside}/file", "loop/file"])
def test_no_operation_leaves_the_directory(root, outside, tmp_path, name, inner_links):
    inside, name = gate.Directory(root, inner_links), name.format(outside=outside)

    for operation in (
        lambda: inside.read(name),
        lambda: inside.text(name),
        lambda: inside.open(name, for_update=True),
        lambda: inside.write(name, "theirs"),
        lambda: inside.remove(name),
        lambda: inside.mkdir(f"{name}-new"),
        lambda: inside.rename("sub/own", name),
        lambda: inside.link(name, "sub/copy"),
        lambda: inside.copy_out(name, tmp_path / "copy"),
        lambda: inside.copy_in(root / "sub", name.removesuffix("/file")),
        lambda: list(inside.walk(name.removesuffix("/file"))),
    ):
        with pytest.raises(gate.Refused):
            operation()
    assert not inside.is_file(name)


@pytest.mark.parametrize("name", ["last", "fifo"])
def test_what_is_no_regular_file_is_replaced_and_never_opened(root, name):
    inside = gate.Directory(root, inner_links=True)
    with pytest.raises(gate.Refused):
        inside.read(name)

    inside.write(name, "new")

    assert inside.text(name) == "new"


def test_links_among_its_own_files_are_read_only_where_that_is_asked_for(root):
    for name in ("inner/own", "full"):
        assert gate.Directory(root, inner_links=True).text(name) == "theirs"
        with pytest.raises(gate.Refused):
            gate.Directory(root).text(name)


def test_a_copy_keeps_links_and_a_deletion_follows_none(root, tmp_path):
    (root / "fifo").unlink()
    with gate.scratch(tmp_path) as scratch:
        scratch.copy_in(root)
        assert list(scratch.walk()) == list(gate.Directory(root).walk())
        assert (scratch.root / "last").is_symlink()
    assert not scratch.root.exists()


def test_a_discarded_directory_frees_its_name_and_goes_with_any_that_was_left(tmp_path):
    for name in ("objects", ".discarded-old", "other"):
        (tmp_path / "trees" / name / "kernel").mkdir(parents=True)

    gate.discard(tmp_path / "trees/objects")

    assert not (tmp_path / "trees/objects").exists()
    gate._sweeper.submit(int).result()
    assert [path.name for path in (tmp_path / "trees").iterdir()] == ["other"]


def test_a_file_past_the_limit_is_refused_unread(root):
    os.truncate(root / "sub/own", gate.MAX_READ_BYTES + 1)
    with pytest.raises(gate.Refused, match="is over 256 MiB"):
        gate.Directory(root).read("sub/own")


def test_the_audit_sees_other_code_there(root):
    process.run(sandbox.wrap(["true"], write={root: root}))
    gate.Directory(root).read("sub/own")
    assert audit.violations == []

    files.read_text(root / "sub/own")
    process.run(["ls"], cwd=root)

    assert [line.split(": ")[1] for line in audit.violations] == [
        f"open on {root}/sub/own",
        f"running {process.which('ls')} on {root}",
    ]
    audit.violations.clear()
