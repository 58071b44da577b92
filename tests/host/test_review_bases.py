"""What a review takes for the series, its base and its architecture."""

import re

import pytest
from reviews import only, reply, review

from patchbed.source.history import OLD_BLOB

HEADER = "kernel/answer.h"


def change(box, file, old, new):
    box.replace(box.linux / file, old, new)
    box.commit()
    return box.git("rev-parse", "HEAD").strip()


def test_without_a_base_commit_it_takes_the_last_one_that_has_the_diffs_files(box):
    box.commit()
    box.series("mine", ["Two", (HEADER, "1", "2")])
    last = change(box, "kernel/main.c", "", "\n")
    change(box, HEADER, "1", "7")
    words = *only("applies"), "--source", box.linux

    assert review(box, *words, status=0)["base_tree"]["commit"] == last
    assert review(box, *words, "--no-base-commit", status=1)["verdict"] == "failed"


def test_a_range_is_reviewed_on_its_own_base_whatever_the_users_git_settings(box):
    base = change(box, HEADER, "", "\n")
    for setting in ("diff.noprefix", "format.coverLetter", "format.useAutoBase"):
        box.git("config", setting, "true")
    box.git("commit", "--allow-empty", "-m", "A cover letter")
    change(box, HEADER, "1", "2")
    change(box, "kernel/main.c", "", "int broken = ;\n")

    result = review(box, "--source", box.linux, "--range", f"{base}..", status=1)

    builds = [check for one in result["patches"] for check in one["checks"]]
    assert [check["status"] for check in builds if check["name"] == "build"] == ["passed", "failed"]
    assert result["base_tree"]["commit"] == base
    assert "> +int broken = ;\n\n    kernel/main.c:1:" in reply(box)


@pytest.mark.parametrize(
    ("commits", "cause"),
    [("HEAD", "takes A..B"), ("HEAD..HEAD", "from 1 to"), ("nope..", "has no commit 'nope'")],
)
def test_a_bad_range_is_refused(box, commits, cause):
    box.commit()

    assert cause in box.refuses("review", "--source", box.linux, "--range", commits)


@pytest.mark.parametrize(
    ("folders", "chosen"),
    [(["riscv", "mips"], ["riscv64"]), (["arm64", "x86"], []), (["mips"], [])],
)
def test_the_paths_choose_the_architecture(box, folders, chosen):
    box.series("mine", ["Add", *((f"arch/{name}/a.c", "", "a\n") for name in folders)])

    said = re.findall(r"building for (\w+)", box.invoke("review", "--plan", *only("base")).err)

    assert said == chosen


def test_a_change_of_mode_does_not_take_the_next_files_blob():
    diff = b"diff --git a/a b/a\nold mode 100644\ndiff --git a/b b/b\nindex 1234567..89abcde\n"

    assert OLD_BLOB.findall(diff) == [(b"b", b"1234567")]
