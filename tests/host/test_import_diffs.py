"""Bare diffs, as git, diff and quilt write them."""

import json
import subprocess

import pytest
from mails import AUTHOR, patch, refusal

from patchbed.reviews.checks.checkpatch import needs_sign_off
from patchbed.source.series import load

FILE = "kernel/answer.h"


@pytest.fixture
def diff(box):
    """The tree is a repository whose last commit raises the answer to 7. This is its diff."""
    box.commit()
    box.replace(box.linux / FILE, "1", "7")
    box.git("commit", "-qam", "Raise the answer\n\nWhy.\n---\nMore.", f"--author={AUTHOR}")
    return box.git("diff", "HEAD^")


def imported(box, path):
    outcome = box.invoke("import", "--mail", path, "--name", "new", "--json", "--force")
    assert outcome.status == 0, outcome.err
    return [(one["subject"], one["author"]) for one in json.loads(outcome.out)["patches"]]


def tree_after_applying(box, base="HEAD^"):
    box.git("read-tree", base)
    for path in load(box.root / "patches/new").patches("6.12"):
        box.git("apply", "--cached", path)
    return box.git("write-tree")


def test_each_form_gives_the_same_change(box, diff):
    (box.linux / f"{FILE}.orig").write_text(box.git("show", f"HEAD^:{FILE}"))

    def diff_u(path, cwd):
        command = ["diff", "-u", f"{path}.orig", path]
        return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True).stdout

    quilt = f"Index: linux/{FILE}\n{'=' * 67}\n{diff_u(f'linux/{FILE}', box.linux.parent)}"
    bare, titled = ("fix", None), "Raise the answer"
    forms = [
        (diff, bare),
        (box.git("diff", "--no-prefix", "HEAD^", "HEAD"), bare),
        (diff_u(FILE, box.linux), bare),
        (diff_u(f"./{FILE}", box.linux), bare),
        (quilt, bare),
        (f"mm: {titled}\n\nWhy.\n\n{quilt}", (f"mm: {titled}", None)),
        (f"From now on, 7\n\n{quilt}", ("From now on, 7", None)),
        (f"Subject: [PATCH] Raise the\n answer\n\nWhy.\n---\n{quilt}", (titled, None)),
        (f"From: {AUTHOR}\n\n{titled}\n\n{quilt}", (titled, AUTHOR)),
        (f"{titled}\n\nFrom: {AUTHOR}\n\nWhy.\n{quilt}", (titled, AUTHOR)),
        (box.git("show"), (titled, AUTHOR)),
        (box.git("show", "--format=fuller", "--stat", "--patch", "--decorate"), (titled, AUTHOR)),
    ]
    wanted = box.git("rev-parse", "HEAD^{tree}")
    for text, expected in forms:
        for saved in text, "\ufeff\r\n" + text.replace("\n", "\r\n"):
            assert imported(box, box.write("01-fix.diff", saved)) == [expected], saved
        assert tree_after_applying(box) == wanted, text


def test_git_show_keeps_the_whole_message_and_the_date(box, diff):
    imported(box, box.write("fix", box.git("show")))
    before = box.git("log", "-1", "--format=%an %ae %aI %s")
    box.git("checkout", "-q", "HEAD^")
    box.git("am", *load(box.root / "patches/new").patches("6.12"))

    assert box.git("log", "-1", "--format=%an %ae %aI %s") == before
    assert box.git("log", "-1", "--format=%b").split() == ["Why.", "---", "More."]


def test_a_diff_is_built_as_untrusted_code(box, diff):
    imported(box, box.write("fix.diff", diff))

    assert load(box.root / "patches/new").imported
    assert box.answer("--series", "new") == 7


def test_only_a_patch_with_an_author_needs_a_sign_off(box, diff):
    for content, needed in (diff, False), (bytes(patch()), True):
        imported(box, box.write("in", content))
        assert needs_sign_off(load(box.root / "patches/new"), "6.12") is needed


def test_review_takes_a_diff(box, diff):
    path = box.write("fix.diff", diff.replace("7\n", "(\n"))
    outcome = box.invoke("review", "--mail", path, "--json")

    [reviewed] = json.loads(outcome.out)["patches"]
    checks = {check["name"]: check["status"] for check in reviewed["checks"]}
    assert (outcome.status, checks["applies"], checks["build"]) == (1, "passed", "failed")
    assert not any((box.root / "patches").iterdir())


def test_a_folder_is_in_the_order_of_its_names_or_of_its_series_file(box):
    for name in "10-ten.diff", "2-two.PATCH", "sub/last":
        box.write(f"in/{name}", patch(file=name).body.partition("---\n")[2])
    box.write("in/3.patch", bytes(patch("[PATCH] Three", id="")))
    assert imported(box, "in") == [("two", None), ("Three", AUTHOR), ("ten", None)]

    box.write("in/series", "# Ours\r\n10-ten.diff -p1 # why\r\n\r\n3.patch\r\nsub/last\r\n")
    assert imported(box, "in") == [("ten", None), ("Three", AUTHOR), ("last", None)]


def test_a_stored_diff_can_be_imported_again(box, diff):
    imported(box, box.write("fix.diff", diff))
    (box.root / "patches/new").rename(box.root / "old")

    assert imported(box, "old") == [("fix", None)]
    assert tree_after_applying(box) == box.git("rev-parse", "HEAD^{tree}")


def test_bad_diffs(box, diff):
    for text, cause in [
        (diff.rpartition("+")[0], "damaged diff"),
        (diff.replace("\n", "\r"), "end in CR alone"),
        (box.git("diff", "--color", "HEAD^"), "without colour"),
        (box.git("log", "--patch"), "several commits"),
        (f"Only in b/kernel: new.c\n{diff}", "leaves out a change: Only in b/kernel: new.c"),
    ]:
        assert cause in refusal(box, text.encode())
    assert "saved as UTF-8" in refusal(box, diff.encode("utf-16"))


def test_bad_folders(box, diff):
    box.write("in/a.diff", diff)
    box.write("in/b.eml", bytes(patch()))
    assert "their order is unknown" in box.refuses("import", "--mail", "in")

    for line, cause in ("../tasks.py", "outside"), ("a.diff -R", "only -p0"), ("c", "No such file"):
        box.write("in/series", line)
        assert cause in box.refuses("import", "--mail", "in")
