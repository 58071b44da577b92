"""export keeps whatever the user did not change, or refuses."""

import base64
import quopri
import shutil

import pytest

from patchbed.source.repo import Repo

NAMES = ["one", "two", "three"]
BASE = "b" * 40
BASE_LINES = f"base-commit: {BASE}\nprerequisite-patch-id: {'c' * 40}\n"
MBOX_LINE = f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"
COVER = f"{MBOX_LINE}Subject: [PATCH 0/3] Files\n\nHours of prose.\n---\nv2: more prose\n\n"
REPLY = f"{MBOX_LINE}Subject: Re: [PATCH 2/3] Add two\n\nReviewed-by: R <r@example.org>\n\n"


def headers(name, number):
    return (
        f"{MBOX_LINE}Message-ID: <{name}@example.org>\nFrom: A <a@example.org>\n"
        f"Date: Mon, 1 Jan 2024 00:00:00 +0000\n"
        f"Subject: [RFC][PATCH bpf v2 {number}/3] Add {name}\n"
        f"Cc: {name}@example.org,\n list@example.org\n"
    )


def body(name):
    return (
        f"Why {name}.\n---\nv2: a note on {name}\n\n"
        f" {name} | 2 ++\n 1 file changed, 2 insertions(+)\n create mode 100644 {name}\n\n"
        f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
        f"@@ -0,0 +1,2 @@\n+{name}\n+more of {name}\n"
        + (f"\n{BASE_LINES}" if name == "one" else "")
        + "-- \nmy signature\n\n"
    )


MAILS = [f"{headers(name, n)}\n{body(name)}" for n, name in enumerate(NAMES, start=1)]
FILES = {f"v2-000{n}-{NAMES[n - 1]}.patch": mail for n, mail in enumerate(MAILS, start=1)}


class Exporting:
    def __init__(self, box):
        self.box, self.tree, self.folder = box, box.root / "trees/s", box.root / "patches/s"

    def edit(self, files=FILES, *flags):
        for name, text in files.items():
            self.box.write(f"patches/s/{name}", text)
        outcome = self.box.invoke("edit", "--series", "s", *flags)
        assert outcome.status == 0, outcome.err

    def git(self, *arguments):
        return self.box.git(*arguments, cwd=self.tree)

    def redo(self, *todo):
        """Rebase, with `pick 2` for the second commit."""
        ids = self.git("rev-list", "--reverse", "base..").split()
        steps = (step.split(maxsplit=1) for step in todo)
        lines = (
            f"{verb} {rest if verb == 'exec' else ids[int(rest) - 1]}\n" for verb, rest in steps
        )
        file = self.box.write("todo", "".join(lines))
        self.git("-c", f"sequence.editor=cp '{file}'", "-c", "core.editor=true", "rebase", "-qi")

    def files(self):
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes().decode() for path in paths}

    def export(self, *flags):
        """The files, which must give the same commits to someone who has only them."""
        outcome = self.box.invoke("export", *flags)
        assert outcome.status == 0, outcome.err
        log = "log", "--format=%T %an %ae %ad%n%B", "base.."
        before = self.git(*log)
        shutil.rmtree(self.tree)
        self.edit({})
        assert self.git(*log) == before
        return self.files()


@pytest.fixture
def s(box):
    return Exporting(box)


def amend(name):
    return f"exec echo again >>{name} && git commit -qa --amend --no-edit"


def reword(subject):
    return f"exec git commit -q --amend -m '{subject}' -m 'A new reason.'"


def test_a_new_diff_changes_nothing_but_the_diff(s):
    s.edit()
    s.redo("pick 1", amend("one"), "pick 2", "pick 3")

    after = s.export()

    mail = after.pop("v2-0001-one.patch")
    assert mail.startswith(MAILS[0].partition(" one | ")[0] + " one | 3 +++\n")
    assert mail.endswith(f"+again\n\n{BASE_LINES}-- \nmy signature\n\n")
    assert list(after.values()) == MAILS[1:]


def test_a_new_message_keeps_headers_tags_notes_and_base(s):
    s.edit()
    s.redo("pick 1", amend("one"), reword("Größe"), "pick 2", "pick 3")

    name, mail = next(iter(s.export().items()))

    assert name.startswith("v2-0001-Gr")
    assert mail.startswith(headers("one", 1).partition("Add one")[0])
    assert "Cc: one@example.org,\n list@example.org\n" in mail
    assert "A new reason.\n---\nv2: a note on one\n\n one | 3" in mail
    assert BASE_LINES in mail


def test_notes_follow_commits_that_are_moved_and_reworded(s):
    s.edit()
    s.redo("pick 3", reword("First"), "pick 1", "pick 2", amend("two"), reword("Last"))

    after = s.export()

    assert list(after) == ["v2-0001-First.patch", "v2-0002-one.patch", "v2-0003-Last.patch"]
    for mail, name in zip(after.values(), ["three", "one", "two"], strict=True):
        assert (mail.count("v2: a note"), f"a note on {name}" in mail) == (1, True)
    assert "[RFC][PATCH bpf v2 1/3] First" in after["v2-0001-First.patch"]


def test_a_squash_keeps_the_notes_and_recipients_of_both(s):
    s.edit()
    s.redo("pick 2", "fixup 1", "pick 3")

    first, second = s.export().values()

    for text in ("a note on one", "a note on two", "Cc: one@", "Cc: two@", BASE_LINES):
        assert text in first
    assert second == MAILS[2]


def test_a_split_keeps_the_notes_once_and_tags_the_new_patch(s):
    s.edit()
    s.box.replace(s.tree / "three", "more of three\n", "")
    s.git("commit", "-qa", "--amend", "-m", "Start three")
    s.box.replace(s.tree / "three", "three\n", "three\nmore of three\n")
    s.git("commit", "-qam", "Finish three")

    *_, third, fourth = s.export().values()

    assert ("a note on three" in third, "a note" in fourth) == (True, False)
    assert "Subject: [RFC][PATCH bpf v2 4/4] Finish three" in fourth


def test_a_dropped_patch_leaves_its_notes_and_the_base_commit(s):
    s.edit()
    s.redo("pick 2", "pick 3")

    after = s.export()

    assert after["dropped/v2-0001-one.patch"] == MAILS[0]
    assert BASE_LINES in after["v2-0001-two.patch"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_mbox_keeps_its_cover_letter_and_replies(s, line_end):
    def saved(*mails):
        return "".join(mails).replace("\n", line_end)

    s.edit({"all.mbox": saved(COVER, *MAILS[:2], REPLY, MAILS[2])})
    s.redo("pick 2", "pick 1", "pick 3", amend("three"))

    [(name, mbox)] = s.export().items()

    assert name == "all.mbox"
    assert mbox.startswith(saved(COVER, MAILS[1], REPLY, MAILS[0], headers("three", 3)))
    assert saved("+again\n") in mbox


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [("base64", base64.encodebytes), ("quoted-printable", quopri.encodestring)],
)
def test_an_encoded_mail_from_another_sender(s, encoding, encode):
    text = encode(f"From: Zoë <z@example.org>\n\n{body('one')}".encode()).decode()
    s.edit({"1.eml": f"{headers('one', 1)}Content-Transfer-Encoding: {encoding}\n\n{text}"})
    s.redo("pick 1", amend("one"))

    [mail] = s.export().values()

    assert mail.startswith(headers("one", 1))
    for text in ("\n\nFrom: Zoë <z@example.org>\n\nWhy one.", "a note on one", BASE_LINES):
        assert text in mail


def test_a_bare_diff_stays_one_until_it_gets_a_message(s):
    s.edit({"fix.diff": "--- /dev/null\n+++ b/one\n@@ -0,0 +1 @@\n+one\n"})
    s.redo("pick 1", amend("one"))
    assert s.export()["fix.diff"].startswith("diff --git")

    s.redo("pick 1", reword("Add one"))
    assert "Subject: [PATCH] Add one" in s.export()["fix.diff"]


def test_binary_files_renames_and_lines_that_look_like_a_signature(s):
    s.edit()
    (s.tree / "blob").write_bytes(bytes(range(256)))
    (s.tree / "three").write_bytes(b"-- \n- \r\nno newline")
    s.git("mv", "two", "2")
    s.git("add", "-A")
    s.git("commit", "-q", "--amend", "--no-edit")
    s.export()
    s.redo("pick 1", "pick 2", "pick 3", amend("blob"))

    mail = s.export()["v2-0003-three.patch"]

    assert (mail.count("GIT binary patch"), mail.count("my signature")) == (1, 1)


def test_an_attachment_is_not_thrown_away(s):
    parts = f"--X\n\n{body('one')}--X\nContent-Type: image/png\n\npixels\n--X--\n"
    s.edit({"1.eml": f"{headers('one', 1)}Content-Type: multipart/mixed; boundary=X\n\n{parts}"})
    s.redo("pick 1", amend("one"))
    before = s.files()

    assert "image/png" in s.box.refuses("export")
    assert s.files() == before


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Add\n\nMeasured:\n---\n7 ns", "'---'"),
        ("Add\n\nRun:\ndiff -u a b\nto see.", "'diff -u a b'"),
        ("Add\n\nIndex: 7\nis wrong.", "'Index: 7'"),
        ("[media] Add", "its subject would be 'Add'"),
        ("Re: Add", "its subject would be 'Add'"),
        ("Add\n\nFrom: the manual, page 7\n\nMore.", "header"),
        (f"Add\n\nSee:\n{MBOX_LINE}Subject: that", "header"),
    ],
)
def test_a_message_that_no_mail_can_carry_is_refused(s, message, cause):
    s.edit()
    s.git("commit", "-q", "--amend", "-m", message)

    assert cause in s.box.refuses("export")
    assert s.files() == FILES
    s.edit({})
    assert s.git("log", "-1", "--format=%B").strip() == message


def test_scissors_and_indented_dashes_stay_in_the_message(s):
    s.edit()
    s.git("config", "mailinfo.scissors", "true")
    s.git("config", "format.signOff", "true")
    s.git("commit", "-q", "--amend", "-m", "Add\n\nAbove.\n-- >8 --\n ---\n-----\nBelow.")

    assert "Above.\n-- >8 --\n ---\n-----\nBelow.\n---\n" in s.export()["v2-0003-Add.patch"]


def test_the_base_commit_follows_a_rebase_and_nothing_else(box, s):
    box.commit()
    s.edit(FILES, "--source", box.linux, "--ref", "HEAD")
    assert box.invoke("export").status == 0
    assert s.files() == FILES

    box.replace(box.linux / "README", "", "New.\n")
    box.commit()
    assert box.invoke("rebase", "--source", box.linux, "--ref", "HEAD").status == 0

    head = box.git("rev-parse", "HEAD").strip()
    assert s.files()["v2-0001-one.patch"] == MAILS[0].replace(BASE, head)


def test_the_work_grows_in_step_with_the_series(box, monkeypatch):
    real, calls = Repo.git, []
    monkeypatch.setattr(Repo, "git", lambda *args, **more: calls.append(1) or real(*args, **more))

    def git_processes(count):
        name = f"of-{count}"
        box.series(name, *(("Same subject", (f"file-{n}", "", "text\n")) for n in range(count)))
        assert box.invoke("edit", "--series", name).status == 0
        box.git("commit", "-q", "--amend", "-m", "Reworded", cwd=box.root / "trees" / name)
        calls.clear()
        assert f"1 of {count} patches" in box.invoke("export", "--series", name).err
        return len(calls)

    two, four, twelve = map(git_processes, (2, 4, 12))

    assert twelve - four == 4 * (four - two)
