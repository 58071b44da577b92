"""edit, export and rebase."""

import re
import shutil

import pytest

ANSWER = "Raise the answer", ("kernel/answer.h", "ANSWER 1", "ANSWER 10")
FIRST = "Count the first", ("kernel/main.c", "return 0;", "return 2;")
SECOND = "Count the second", ("kernel/main.c", "return 0;", "return 30;")


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class Editing:
    def __init__(self, box):
        self.box, self.tree = box, box.root / "trees/mine"
        self.folder = box.series("mine", ANSWER, FIRST, SECOND)
        box.write("patches/mine/0000-cover-letter.patch", "Subject: [PATCH 0/3] Mine\n\nHello.\n")

    def ok(self, *arguments):
        outcome = self.box.invoke(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    def start(self):
        assert self.ok("edit", "--series", "mine").out == f"{self.tree}\n"
        return self

    def git(self, *arguments):
        return self.box.git(*arguments, cwd=self.tree)

    def change(self, name, old, new):
        self.box.replace(self.tree / name, old, new)

    def subjects(self):
        return self.git("log", "--reverse", "--format=%s", "@{upstream}..").splitlines()


@pytest.fixture
def mine(box):
    return Editing(box)


def test_edit_gives_a_commit_for_each_patch(mine):
    mine.start()

    assert mine.subjects() == [ANSWER[0], FIRST[0], SECOND[0]]
    assert mine.git("log", "-1", "--format=%an <%ae>: %b") == "Test <test@example.org>: Why.\n\n"
    assert mine.git("status", "--porcelain") == ""


def test_build_takes_the_tree_as_it_stands(box, mine):
    mine.start()
    assert box.answer() == 42

    mine.change("kernel/new.h", "", "#define ANSWER 20\n")
    mine.change("kernel/answer.h", "#define ANSWER 10", '#include "new.h"')
    before = mine.git("status", "--porcelain")

    assert [box.answer(), box.answer("--series", "mine"), box.answer("--series", "none")] == [
        52,
        52,
        1,
    ]
    assert mine.git("status", "--porcelain") == before


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_export_without_a_change_leaves_no_diff(mine, line_end):
    for path in mine.folder.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    before = contents(mine.folder)
    mine.start().git("rebase", "-q", "--force-rebase")

    assert "0 of 3 patches rewritten" in mine.ok("export").err
    assert contents(mine.folder) == before


def test_export_rewrites_only_the_changed_patch_and_keeps_its_notes(box, mine):
    [second] = mine.folder.glob("0002-*")
    box.replace(second, "\n---\n", "\n---\nv2: a better number\n\n")
    before = contents(mine.folder)
    mine.start().change("kernel/main.c", "#include", "/* This moves\n * every line. */\n#include")
    mine.git("commit", "-qa", "--fixup=HEAD^")
    mine.git("-c", "sequence.editor=true", "rebase", "-qi", "--autosquash")

    mine.ok("export")

    after = contents(mine.folder)
    assert [name for name in before | after if before.get(name) != after.get(name)] == [second.name]
    assert b"[PATCH 2/3]" in after[second.name]
    assert b"---\nv2: a better number\n" in after[second.name]
    assert re.search(rb"^index \w{12}\.\.\w{12} ", after[second.name], re.MULTILINE)
    shutil.rmtree(mine.tree)
    assert box.answer("--series", "mine") == 42


@pytest.mark.parametrize(
    "change", [["-m", "Count the second\n\nAnew."], ["--author=O <o@example.org>"]]
)
def test_a_new_message_or_author_is_a_change(mine, change):
    mine.start().git("commit", "-q", "--amend", "--no-edit", *change)

    assert "1 of 3 patches rewritten" in mine.ok("export").err


def test_dropping_a_patch_keeps_the_others_until_they_are_renumbered(box, mine):
    before = list(contents(mine.folder).values())
    mine.start().git("rebase", "-q", "--onto", "base", "HEAD~2")

    assert "--renumber" in mine.ok("export").err
    after = contents(mine.folder)
    assert sorted(name[:10] for name in after) == ["0000-cover", "0001-Count", "0002-Count"]
    assert all(mail in before for mail in after.values())

    mine.ok("export", "--renumber")
    mails = [mail for _, mail in sorted(contents(mine.folder).items())]
    assert all(f"[PATCH {n}/2]".encode() in mail for n, mail in enumerate(mails))
    assert box.answer("--series", "mine") == 33


def test_after_export_a_bare_build_follows_the_tree_only_if_it_changes_again(box, mine):
    mine.start().ok("export")
    assert box.build()["series"] == []

    mine.change("kernel/answer.h", "10", "11")
    assert box.answer() == 43


@pytest.mark.parametrize("commit", [False, True])
def test_no_task_loses_unexported_work(box, mine, commit):
    mine.start().change("kernel/answer.h", "10", "11")
    if commit:
        mine.git("commit", "-qam", "One more")

    assert "keeping" in mine.ok("edit", "--series", "mine").err
    assert "invoke export" in box.refuses("edit", "--series", "mine", "--base", "6.12")
    mine.ok("clean", "--cache")

    mine.git("fsck", "--no-dangling")
    assert box.answer() == 43


def test_export_refuses_what_it_would_leave_behind_or_overwrite(box, mine):
    mine.start().change("kernel/answer.h", "10", "11")
    assert "uncommitted changes" in box.refuses("export")

    mine.git("commit", "-qam", "One more")
    box.replace(next(mine.folder.glob("0001-*")), "Why.", "Because.")
    before = contents(mine.folder)
    assert "--force" in box.refuses("export")
    assert contents(mine.folder) == before

    mine.ok("export", "--force")
    assert len(contents(mine.folder)) == 5


def test_git_sees_new_files_although_debian_ignores_the_top_level(box, mine):
    box.replace(box.linux / ".gitignore", "", "*.o\n/*\n!/debian/\n")
    box.release("6.12")
    mine.start().change("kernel/new.c", "", "int new;\n")
    mine.change("kernel/new.o", "", "junk")

    assert mine.git("status", "--porcelain") == "?? kernel/new.c\n"


def test_a_series_that_does_not_apply_makes_no_tree(box, mine):
    box.replace(box.linux / "kernel/answer.h", "1", "5")
    box.release("6.12")

    assert "kernel/answer.h, hunk #1" in box.refuses("edit", "--series", "mine")
    assert not mine.tree.exists()


def release_6_13(box, *change):
    box.replace(box.linux / "Makefile", "PATCHLEVEL = 12", "PATCHLEVEL = 13")
    box.replace(box.linux / change[0], *change[1:])
    box.release("6.13")


def test_rebase_adds_patches_for_the_new_base(box, mine):
    before = contents(mine.folder)
    release_6_13(box, "kernel/main.c", "static int first", "static long first")

    mine.ok("rebase", "--series", "mine", "--base", "6.13")

    after = contents(mine.folder)
    assert before.items() < after.items()
    assert b" static long first" in after["6.13/0002-Count-the-first.patch"]
    assert "6.13/0000-cover-letter.patch" in after
    assert [box.answer("--series", "mine", "--base", base) for base in ("6.12", "6.13")] == [42, 42]


def test_a_conflict_stops_where_git_can_go_on(box, mine):
    release_6_13(box, "kernel/answer.h", "1", "5")

    outcome = box.invoke("rebase", "--series", "mine", "--base", "6.13")

    assert outcome.status == 1
    assert '"Raise the answer" conflicts in kernel/answer.h' in outcome.err
    assert "not finished" in box.refuses("export")
    (mine.tree / "kernel/answer.h").write_text("#define ANSWER 50\n")
    mine.git("add", "kernel/answer.h")
    mine.git("-c", "core.editor=true", "rebase", "--continue")
    assert (box.build()["base"], box.answer()) == ("6.13", 82)
    assert "1 of 3 patches rewritten" in mine.ok("export").err
    assert mine.subjects() == [ANSWER[0], FIRST[0], SECOND[0]]
    assert box.answer("--series", "mine", "--base", "6.13") == 82


def test_an_aborted_rebase_is_back_on_the_old_base(box, mine):
    before = contents(mine.folder)
    release_6_13(box, "kernel/answer.h", "1", "5")
    assert box.invoke("rebase", "--series", "mine", "--base", "6.13").status == 1

    mine.git("rebase", "--abort")

    assert box.build()["base"] == "6.12"
    mine.ok("export")
    assert contents(mine.folder) == before


def test_a_series_is_edited_and_rebased_on_the_users_own_tree(box, mine):
    box.commit()
    base = box.git("rev-parse", "HEAD").strip()
    box.write("patches/mine/series.toml", f'base-commit = "{base}"\n')
    box.replace(box.linux / "kernel/main.c", "return ANSWER", "return 100 + ANSWER")
    box.commit()

    mine.ok("edit", "--series", "mine", "--source", box.linux)
    assert box.answer() == 42

    mine.ok("rebase", "--source", box.linux, "--ref", "HEAD")
    assert box.git("rev-parse", "HEAD").strip() in (mine.folder / "series.toml").read_text()
    mine.ok("edit", "--series", "mine")
    assert box.answer() == 142


def ignore_logs(box):
    box.replace(box.linux / ".gitignore", "", "*.log\n")
    box.release("6.12")


def add_patch(box, name):
    diff = f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+a sample\n"
    box.write("patches/mine/0004-sample.patch", f"Subject: Add a sample\n\n---\n{diff}")


@pytest.mark.parametrize(
    ("own", "added"), [("a.log", "a.log"), ("a.log/b", "a.log"), ("a.log", "a.log/b")]
)
def test_edit_does_not_overwrite_an_ignored_file(box, mine, own, added):
    ignore_logs(box)
    mine.start().change(own, "", "my measurements\n")
    add_patch(box, added)

    assert own in box.refuses("edit")
    assert (mine.tree / own).read_text() == "my measurements\n"

    (mine.tree / own).rename(mine.tree / "other.log")
    mine.ok("edit")
    assert (mine.tree / added).read_text() == "a sample\n"
    assert (mine.tree / "other.log").exists()


def test_rebase_does_not_overwrite_an_ignored_file(box, mine):
    ignore_logs(box)
    mine.start().change("a.log", "", "my measurements\n")
    release_6_13(box, "a.log", "", "a sample\n")

    assert "a.log" in box.refuses("rebase", "--base", "6.13")
    assert (mine.tree / "a.log").read_text() == "my measurements\n"


def test_a_change_that_is_hidden_from_git_is_built_and_not_overwritten(box, mine):
    mine.start().git("update-index", "--assume-unchanged", "kernel/answer.h")
    mine.change("kernel/answer.h", "10", "11")
    assert box.answer() == 43

    box.replace(next(mine.folder.glob("0001-*")), "ANSWER 10", "ANSWER 20")
    assert "kernel/answer.h" in box.refuses("edit")
    assert "11" in (mine.tree / "kernel/answer.h").read_text()


@pytest.mark.parametrize("name", [".gitignore", ".mine/notes"])
def test_edit_leaves_the_users_files_in_trees_alone(box, mine, name):
    own = box.write(f"trees/{name}", "/*/\n")
    mine.start()

    assert own.read_text() == "/*/\n"


@pytest.mark.parametrize("name", ["mine", "mine/.notes"])
def test_edit_refuses_a_place_that_is_taken(box, mine, name):
    own = box.write(f"trees/{name}", "mine\n")

    assert "is in the way" in box.refuses("edit", "--series", "mine")
    assert own.read_text() == "mine\n"


def test_branches_and_stashes_outlive_edit_and_rebase(box, mine):
    mine.start()
    for branch in ("base", "idea"):
        mine.git("checkout", "-qB", branch)
        mine.git("commit", "-qm", f"Work on {branch}", "--allow-empty")
    mine.git("checkout", "-q", "series")
    mine.change("kernel/answer.h", "10", "11")
    mine.git("stash", "-q")
    before = mine.git("rev-parse", "base", "idea", "stash")
    release_6_13(box, "README", "", "New.\n")

    mine.ok("edit")
    mine.ok("rebase", "--base", "6.13")

    assert mine.git("rev-parse", "base", "idea", "stash") == before


@pytest.mark.parametrize("leave", [["checkout", "-q", "--detach"], ["branch", "-m", "renamed"]])
def test_work_off_the_branch_is_kept_built_and_exported(box, mine, leave):
    mine.start().git(*leave)
    mine.change("kernel/answer.h", "10", "11")
    mine.git("commit", "-qam", "One more")

    assert "keeping" in mine.ok("edit").err
    assert box.answer() == 43
    assert "1 of 4 patches rewritten" in mine.ok("export").err


def test_rebase_refuses_a_merge_that_it_would_flatten(box, mine):
    mine.start().git("checkout", "-qb", "side", "base")
    mine.git("commit", "-qm", "Aside", "--allow-empty")
    mine.git("checkout", "-q", "series")
    mine.git("merge", "-q", "--no-edit", "side")
    release_6_13(box, "README", "", "New.\n")

    assert "is a merge" in box.refuses("rebase", "--base", "6.13")
