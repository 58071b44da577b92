"""The user's series go on building when a later release changes the shipped ones below them."""

import shutil

import pytest

from patchbed.source import editions

ANSWER = "kernel/answer.h"


def change(old, new):
    return (
        f"From: Test <test@example.org>\nSubject: [PATCH] Answer {new}\n\nWhy.\n---\n"
        f"--- a/{ANSWER}\n+++ b/{ANSWER}\n@@ -1 +1 @@\n"
        f"-#define ANSWER {old}\n+#define ANSWER {new}\n"
    )


def succeed(box, *arguments):
    outcome = box.invoke(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


@pytest.fixture
def ship(tmp_path, monkeypatch):
    """Make a release whose one series sets the answer."""
    monkeypatch.setattr(editions, "SHIPPED", release := tmp_path / "release")

    def replace_release(answer, name="lower"):
        shutil.rmtree(release, ignore_errors=True)
        (folder := release / "patches" / name).mkdir(parents=True)
        (folder / "0001.patch").write_text(change(1, answer))

    replace_release(2)
    return replace_release


@pytest.fixture
def adding(box):
    """A series that adds 10, and applies to any version of `lower`."""
    box.series("mine", ["Add ten", ("kernel/main.c", "return 0;", "return 10;")])
    box.write("patches/mine/series.toml", 'stacks-on = ["lower"]')


@pytest.fixture
def replacing(box):
    """A series that applies only to the first version of `lower`."""
    box.write("patches/mine/0001.patch", change(2, 20))
    box.write("patches/mine/series.toml", 'stacks-on = ["lower"]')


def test_a_series_stays_on_its_edition_until_it_is_moved(box, ship, adding):
    assert box.answer("--series", "mine") == 12
    ship(3)

    assert box.answer("--series", "lower") == 3
    assert "rebase --series mine --shipped" in succeed(box, "build", "--series", "mine").err
    succeed(box, "rebase", "--series", "mine", "--base", "6.12")
    assert box.answer("--series", "mine") == 12

    succeed(box, "rebase", "--series", "mine", "--shipped")
    assert "--shipped" not in succeed(box, "build", "--series", "mine").err
    assert box.answer("--series", "mine") == 13


def test_two_series_keep_two_editions(box, ship, replacing):
    assert box.answer("--series", "mine") == 20
    ship(3)
    box.write("patches/later/0001.patch", change(3, 30))
    box.write("patches/later/series.toml", 'stacks-on = ["lower"]')
    assert box.answer("--series", "later") == 30
    ship(4)

    (box.root / "patches/mine").rename(box.root / "patches/renamed")
    assert [box.answer("--series", name) for name in ("renamed", "later")] == [20, 30]


def test_a_conflict_with_the_new_edition_is_aborted_or_resolved(box, ship, replacing):
    succeed(box, "edit", "--series", "mine")
    tree = box.root / "trees/mine"
    ship(3)

    assert box.invoke("rebase", "--shipped").status == 1
    box.git("rebase", "--abort", cwd=tree)
    assert box.answer() == 20

    assert box.invoke("rebase", "--shipped").status == 1
    (tree / ANSWER).write_text("#define ANSWER 30\n")
    box.git("add", "-A", cwd=tree)
    box.git("-c", "core.editor=true", "rebase", "--continue", cwd=tree)
    succeed(box, "export")
    shutil.rmtree(tree)
    ship(4)
    assert box.answer("--series", "mine") == 30


def test_a_renamed_series_is_kept_until_the_user_follows_it(box, ship, adding):
    assert box.answer("--series", "mine") == 12
    ship(3, name="other")

    assert box.answer("--series", "mine") == 12
    assert "Known: mine, other" in box.refuses("rebase", "--series", "mine", "--shipped")
    box.write("patches/mine/series.toml", 'stacks-on = ["other"]')
    succeed(box, "rebase", "--series", "mine", "--shipped")
    assert box.answer("--series", "mine") == 13


def test_a_series_that_applies_to_no_edition_is_refused_and_nothing_is_kept(box, ship, replacing):
    ship(3)

    assert "mine/0001.patch does not apply" in box.refuses("build", "--series", "mine")
    assert not (box.root / "patches" / editions.KEPT).exists()


def test_in_patchbeds_clone_an_earlier_edition_serves_only_if_todays_conflicts(box, monkeypatch):
    monkeypatch.setattr(editions, "SHIPPED", box.root)
    box.write("patches/read-sample/0001.patch", change(1, 2))
    box.series("adding", ["Add ten", ("kernel/main.c", "return 0;", "return 10;")])
    box.write("patches/replacing/0001.patch", change(2, 20))
    for name in ("adding", "replacing"):
        box.write(f"patches/{name}/series.toml", 'stacks-on = ["read-sample"]')
    assert box.answer("--series", "adding") == 12

    box.write("patches/read-sample/0001.patch", change(1, 3))

    assert [box.answer("--series", name) for name in ("adding", "replacing")] == [13, 20]
