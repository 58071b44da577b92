"""Files on their way to and from the guest."""

import contextlib
import io
import os
import subprocess
import tracemalloc

import pytest

from patchbed.errors import BadInput
from patchbed.guest import archive
from patchbed.guest.guest import Guest
from patchbed.settings import VmSettings


class LocalGuest(Guest):
    """Runs its commands on the host, and notes the size of each chunk of their input."""

    def __init__(self):
        self.chunk_sizes, self.settings = [], VmSettings()

    def execute(self, line, out, err, *, stdin=()):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(["sh", "-c", line.replace("busybox ", "")], **pipes) as shell:
            with contextlib.suppress(BrokenPipeError):
                for chunk in stdin:
                    self.chunk_sizes.append(len(chunk))
                    shell.stdin.write(chunk)
            stdout, stderr = shell.communicate(timeout=60)
        out(stdout)
        err(stderr)
        return shell.returncode

    def _execute(self, line, out, err, stdin):
        return self.execute(line, out, err, stdin=stdin)

    def chore(self, line):
        return self.tool(line)


@pytest.fixture
def guest(tmp_path, monkeypatch):
    monkeypatch.setattr("patchbed.guest.guest._new_folder", lambda: str(tmp_path / "guest"))
    return LocalGuest()


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


def packed(members):
    return b"".join(archive.Upload(members))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_a_copied_folder_arrives_whole(guest, here):
    deep = here / "folder" / ("größe " * 30)
    deep.mkdir(parents=True)
    (deep / "script").write_text("echo ran")
    (deep / "script").chmod(0o755)
    (here / "folder/empty").touch()
    (here / "folder/link").symlink_to(deep / "script")

    result = guest.run("cd folder; */script; ./link; wc -c <empty", copy=[here / "folder"])

    assert result.stdout == "ran\nran\n0\n"


def test_a_big_copy_goes_in_small_chunks_and_is_never_in_memory(guest, here):
    (here / "big").write_bytes(os.urandom(1000) * 20_001)

    tracemalloc.start()
    guest.run(f"cmp big {here}/big", copy=[here / "big"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert max(guest.chunk_sizes) <= 2 * archive.CHUNK_BYTES
    assert peak < 2_000_000


@pytest.mark.parametrize("size", [0, 200_000])
def test_a_file_that_cannot_be_copied_is_named_and_nothing_runs(guest, here, size):
    (here / "folder").mkdir()
    (here / "folder/a").write_bytes(bytes(size))
    (here / "folder/dangling").symlink_to("nowhere")

    with pytest.raises(BadInput, match=r"cannot copy .*folder/dangling: No such file"):
        guest.run(f"touch {here}/ran", copy=[here / "folder"])

    assert not (here / "ran").exists()


def test_fetch_keeps_each_older_file_and_says_where(guest, here):
    (here / "out").write_text("mine")

    guest.run("printf 1 >out", fetch=["out"])
    result = guest.run("printf 2 >out", fetch=["out"])

    assert contents(here) == {"out": "2", "out.~1~": "mine", "out.~2~": "1"}
    assert result.stderr == "patchbed: out existed, and is kept as out.~2~\n"


def test_a_fetched_folder_is_merged_and_only_changed_files_get_a_backup(guest, here):
    (here / "d").mkdir()
    for name in ("changed", "same", "untouched"):
        (here / "d" / name).write_text("old")

    guest.run("mkdir d; cd d; printf new >changed; printf old >same", fetch=["d"])

    expected = {"changed": "new", "changed.~1~": "old", "same": "old", "untouched": "old"}
    assert contents(here / "d") == expected


def test_a_folder_and_a_file_can_replace_each_other(guest, here):
    (here / "a").write_text("file")
    (here / "b").mkdir()
    (here / "b/inner").write_text("folder")

    guest.run("mkdir a; printf 1 >a/x; printf 2 >b", fetch=["a", "b"])

    assert contents(here) == {"a/x": "1", "a.~1~": "file", "b": "2", "b.~1~/inner": "folder"}


def test_two_fetches_of_one_name_both_arrive(guest, here):
    guest.run("mkdir a b; printf a >a/x; printf b >b/x", fetch=["a/x", "b/x"])

    assert contents(here) == {"x": "b", "x.~1~": "a"}


@pytest.mark.parametrize("target", ["file", "folder", "nothing"])
@pytest.mark.parametrize("command", ["printf new >out", "mkdir out; printf new >out/x"])
def test_a_link_on_the_host_is_kept_and_not_followed(guest, here, tmp_path, target, command):
    (tmp_path / "outside/folder").mkdir(parents=True)
    (tmp_path / "outside/file").write_text("mine")
    (here / "out").symlink_to(tmp_path / "outside" / target)

    guest.run(command, fetch=["out"])

    assert contents(tmp_path / "outside") == {"file": "mine"}
    assert (here / "out.~1~").readlink() == tmp_path / "outside" / target


def test_an_incomplete_transfer_changes_nothing(here):
    (here / "out").write_text("mine")

    with pytest.raises(BadInput, match="incomplete"):
        archive.unpack(io.BytesIO(packed({"out": bytes(9000)})[:5000]), "out", here)

    assert [(path.name, path.read_text()) for path in here.iterdir()] == [("out", "mine")]


@pytest.mark.parametrize("name", ["../escaped", "/tmp/escaped", "wanted/../../escaped", "tasks.py"])
def test_the_guest_can_send_only_what_was_asked_for(tmp_path, here, name):
    with pytest.raises(BadInput, match="the guest sent"):
        archive.unpack(io.BytesIO(packed({name: b"x"})), "wanted", here)

    assert list(tmp_path.rglob("*")) == [here]
