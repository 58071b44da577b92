"""Mail for a tree that has changed since, a part of a series, and a clone that lacks files."""

import mails
import pytest
from reviews import CLEAN, as_mailed, checks, having, only, reply, review

from patchbed.errors import BadInput
from patchbed.source import part

LIST = "notes.txt"
WORDS = "one two three four five six seven eight nine".replace(" ", "\n") + "\n"
EDIT = "Edit", (LIST, "five\n", "five\nand a half\n")


@pytest.fixture
def old(box):
    box.release_with({LIST: WORDS})
    box.series("mine", EDIT)
    return box


def applies(result):
    return checks(result["patches"][0])["applies"]


def test_fuzz_is_taken_with_a_warning_that_says_what_moved(old):
    old.replace(old.linux / LIST, "three", "drei")
    old.release("6.12")

    result = review(old, *only("applies"), status=0)

    [found] = applies(result)["findings"]
    assert applies(result)["reason"] == "it applies only with fuzz"
    assert "expects: three\nline 3 of the tree is: drei" in found["text"]
    assert " five\n+and a half\n six\n" in result["patches"][0]["diff"]


def test_fuzz_is_refused_where_the_hunk_fits_twice(old):
    old.replace(old.linux / LIST, "three\nfour\n", "vier\nfive\nsix\nfünf\n")
    old.release("6.12")

    row = applies(review(old, *only("applies"), status=1))

    assert row["status"] == "failed" and "several places" in row["findings"][0]["text"]


def test_a_three_way_merge_takes_the_old_file_from_the_clone(old):
    old.commit()
    old.replace(old.linux / LIST, "three\nfour\n", "vier\nfive\nsix\nfour\n")
    old.commit()

    result = review(old, *only("applies"), "--source", old.linux, "--no-base-commit", status=0)

    assert applies(result)["reason"] == "it applies only by a three-way merge"
    assert " four\n five\n+and a half\n six\n seven\n" in result["patches"][0]["diff"]


def test_a_series_that_is_there_already_is_not_applied_twice(old):
    old.replace(old.linux / LIST, *EDIT[1][1:])
    old.release("6.12")

    assert "already applied" in old.refuses("review", *only("applies"))


def test_checks_that_need_no_tree_run_though_it_does_not_apply(box):
    box.release_with({LIST: WORDS, "scripts/checkpatch.pl": CLEAN})
    posted = as_mailed(box, EDIT, ["More", (LIST, "", "zero\n")], headers=[("To", "l@example.org")])
    box.replace(box.linux / LIST, "five", "fünf")
    box.release("6.12")

    result = review(box, "--mail", box.write("in.mbox", mails.mbox(posted)), status=1)

    assert {(1, "checkpatch"), (2, "checkpatch")} <= {*having(result, "passed")}
    assert having(result, "failed") == [(1, "applies"), (1, "sign-off"), (2, "sign-off")]
    assert "line 5 of the tree is: fünf" in reply(box) and "> +and a half\n>  six" in reply(box)


def test_patches_takes_a_part_and_keeps_its_numbers(box):
    files = [[f"Add {name}", (f"{name}.txt", "", "text\n")] for name in "abc"]
    broken = "Break it", ("kernel/main.c", "return 0;", "return LATE;")
    path = box.write("in.mbox", mails.mbox(as_mailed(box, files[0], broken, *files[1:])))
    words = "--mail", path, "--checks", "build", "--patches"

    good = review(box, *words, "1,3-4", status=0)
    assert [patch["label"] for patch in good["patches"]] == ["1/4", "3/4", "4/4"]
    assert "In-Reply-To: <1.4@example.org>" in reply(box) and good["left_out"] == 1

    review(box, *words, "2", status=1)
    assert "Subject: Re: [PATCH 2/4] Break it" in reply(box)


@pytest.mark.parametrize(
    ("text", "numbers"), [("2,4-5", [2, 4, 5]), (" 4- , 1", [1, 4, 5]), ("-1", [5]), ("3,3", [3])]
)
def test_the_forms_of_patches(text, numbers):
    assert part.numbers(text, 5) == numbers


@pytest.mark.parametrize("text", ["0", "6", "3-2", "a", "1,,2", "1-9", "-6"])
def test_a_wrong_part_is_refused(text):
    with pytest.raises(BadInput, match="--patches"):
        part.numbers(text, 5)


@pytest.mark.parametrize("without", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_what_a_base_commit_needs(box, tmp_path, without):
    box.commit()
    base = box.git("rev-parse", "HEAD").strip()
    [patch] = box.series("mine", ["Raise", ("kernel/answer.h", "1", "2")]).iterdir()
    box.replace(patch, "\n-- \n", f"\n\nbase-commit: {base}\n-- \n")
    box.replace(box.linux / "kernel/answer.h", "1", "5")
    box.commit()
    for name in ("allowFilter", "allowAnySHA1InWant"):
        box.git("config", f"uploadpack.{name}", "true")
    box.git("clone", "-q", f"--filter={without}", box.linux.as_uri(), clone := tmp_path / "clone")

    result = review(box, *only("build"), "--source", clone, status=0)

    assert result["base_tree"]["commit"] == base
    assert box.git("status", "--porcelain", cwd=clone) == ""
