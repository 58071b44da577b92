import os

import pytest


def everything_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def set_answer(box, number):
    (box.linux / "kernel/answer.h").write_text(f"#define ANSWER {number}\n")


def test_a_checkout_is_built_as_it_stands_and_left_alone(box):
    box.commit()
    (box.linux / "kernel/answer.h").write_text('#include "untracked.h"\n')
    (box.linux / "kernel/untracked.h").write_text("#define ANSWER 5\n")
    before = everything_in(box.linux)

    assert box.answer("--source", box.linux) == 5
    assert everything_in(box.linux) == before


@pytest.mark.parametrize(
    "ignored", ["", ".*\n/include/config/\n", "/*\n!/debian/\n"], ids=["bare", "upstream", "debian"]
)
def test_a_tree_that_was_built_in_place(box, ignored):
    (box.linux / ".gitignore").write_text(ignored)
    (box.linux / ".config").write_text("CONFIG_MODULES=y\n")
    (box.linux / "include/config").mkdir(parents=True)
    (box.linux / "include/config/auto.conf").write_text("CONFIG_MODULES=y\n")

    assert "# CONFIG_MODULES is not set" in box.config("--source", box.linux)


def test_tracked_files_count_even_if_ignored(box):
    box.commit()
    (box.linux / ".gitignore").write_text("*.h\n")

    assert box.answer("--source", box.linux) == 1


def test_an_edit_that_keeps_size_and_time_is_seen(box):
    header = box.linux / "kernel/answer.h"
    for number in (2, 3, 4):
        stat = header.stat()
        set_answer(box, number)
        os.utime(header, ns=(stat.st_atime_ns, stat.st_mtime_ns))

        assert box.answer("--source", box.linux) == number


def test_a_deleted_file_is_gone(box):
    box.build("--source", box.linux)
    (box.linux / "kernel/answer.h").unlink()

    outcome = box.invoke("build", "--source", box.linux)

    assert outcome.status == 3
    assert "kernel/answer.h" in outcome.err


def test_refs_of_a_folder_and_of_a_url(box):
    box.commit()
    box.git("tag", "-am", "old", "old")
    set_answer(box, 2)
    box.commit()
    set_answer(box, 3)

    assert box.answer("--source", box.linux, "--ref", "HEAD~1") == 1
    assert box.answer("--source", box.linux, "--ref", "HEAD") == 2
    assert box.answer("--source", box.linux.as_uri(), "--ref", "old") == 1
    assert box.answer("--source", box.linux.as_uri()) == 2
    assert "no commit 'nope'" in box.refuses("build", "--source", box.linux, "--ref", "nope")
    assert "nope" in box.refuses("build", "--source", box.linux.as_uri(), "--ref", "nope")


def test_what_is_no_kernel_tree(box):
    assert "not a kernel tree" in box.refuses("build", "--source", box.root)
    assert "neither a directory nor" in box.refuses("build", "--source", "/no/such/tree")
    assert "needs a git repository" in box.refuses("build", "--source", box.linux, "--ref", "x")
    (box.linux / "Makefile").write_text("all:\n")
    assert "sets no VERSION" in box.refuses("build", "--source", box.linux)
