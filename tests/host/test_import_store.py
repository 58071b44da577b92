"""What an import leaves under patches/."""

import os
import subprocess
import sys

import mails
import pytest
from mails import REVIEWER, files, patch, refusal, store

from patchbed.source.series import load


def test_git_makes_the_authors_commits_of_it(box):
    cover, first, second = mails.series("PATCH v2")
    thread = [
        cover.but(body=f"Overview.\n\nbase-commit: {'ab' * 20}\n"),
        first.but(sender="=?iso-8859-1?q?An_=C4uthor?= <author@example.org>"),
        second.but(body=f'From: "Author, Another" <another@example.org>\n\n{second.body}'),
        second.reply(f"Reviewed-by: {REVIEWER}"),
    ]
    stored = load(store(box, thread))
    box.commit()
    box.git("am", *stored.patches("6.12"))

    assert box.git("log", "-2", "--reverse", "--format=%an <%ae> %as%n%B") == (
        "An Äuthor <author@example.org> 2024-01-01\nAdd files, part 1\n\nWhy.\n\n"
        "Author, Another <another@example.org> 2024-01-01\nAdd files, part 2\n\nWhy.\n\n"
        f"Reviewed-by: {REVIEWER}\n\n"
    )
    assert (box.linux / "file2").read_text() == "PATCH v2\n"
    assert (stored.version, stored.imported, stored.base_commit) == (2, True, "ab" * 20)
    assert "Subject: [PATCH v2 0/2] Add files\n" in stored.cover("6.12").read_text()
    assert "\n\nOverview.\n" in stored.cover("6.12").read_text()


def test_binary_files_and_renames_apply(box):
    box.commit()
    (box.linux / "blob").write_bytes(bytes(range(256)))
    box.commit()
    box.git("mv", "Kbuild", "Renamed")
    box.commit()
    wanted = box.git("rev-parse", "HEAD^{tree}")
    box.git("format-patch", "-2", "--base=HEAD~2", "--cover-letter", "-o", box.root / "in")
    box.git("checkout", "-q", "HEAD~2")

    assert box.invoke("import", "--mail", "in").status == 0
    stored = load(box.root / "patches/change")  # The blank cover letter gives no name.
    assert stored.base_commit == box.git("rev-parse", "HEAD").strip()
    box.git("am", *stored.patches("6.12"))
    assert box.git("rev-parse", "HEAD^{tree}") == wanted


def test_what_git_would_refuse_is_left_out(box):
    stored = load(store(box, [patch(message="Why\0 not.", date="some day")]))
    box.commit()
    box.git("am", *stored.patches("6.12"))

    assert box.git("log", "-1", "--format=%b").strip() == "Why not."


def test_a_series_is_replaced_only_with_force_and_is_kept(box):
    folder = store(box, mails.series(total=3))
    first, newer = files(folder), mails.series("PATCH v2", day=2)

    assert "has this series already" in mails.run(box, mails.series(total=3), "--name", "new").err
    assert "--force" in refusal(box, newer, "--name", "new")
    assert files(store(box, newer, "--dry-run", "--force"), "**/*") == first

    stored = load(store(box, newer, "--force"))
    assert (stored.version, len(stored.patches("6.12"))) == (2, 2)
    assert files(stored.previous.path) == first


def test_force_keeps_what_the_user_made(box):
    own = {
        "6.12/0001-own.patch": b"edited",
        "series.toml": b'stacks-on = ["other"]\n',
        "own.config": b"CONFIG_PRINTK=y\n",
    }
    for name, content in own.items():
        box.write(f"patches/new/{name}", content)

    stored = load(store(box, [patch()], "--force"))

    assert files(stored.path / "v1-replaced-1", "**/*") == own
    assert [path.name for path in stored.patches("6.12")] == ["0001-add-a-file.patch"]
    assert (stored.stacks_on, stored.fragments("6.12")) == (
        ("other",),
        [stored.path / "own.config"],
    )


def test_an_older_version_in_the_same_mail_is_kept(box):
    previous = load(store(box, mails.series() + mails.series("PATCH v2", day=2))).previous

    assert previous.version == 1
    assert [path.read_text().split()[-1] for path in previous.patches("6.12")] == ["+PATCH"] * 2


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("../../Up; $(touch x) `y` *", "up-touch-x-y"),
        ("--force \x1b[2J\u202eCafé", "force-2j-cafe"),
        ("=?utf-8?q?Two=0AFrom:_lines?=", "two-from-lines"),
        ("修复", "unnamed"),
        ("long " * 99, "long-" * 9 + "long"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_subjects_and_names_stay_text(box, title, name):
    mail = patch(f"[PATCH] {title}", sender='"$(An) ../Author" <author@example.org>')
    outcome = mails.run(box, [mail.but(id='a"b\\c@example.org')])

    folder = box.root / "patches" / name
    assert {*files(folder.parent, "**/*")} == {f"{name}/0001-{name}.patch", f"{name}/series.toml"}
    assert load(folder).message_id == 'a"b\\c@example.org'
    assert outcome.out.splitlines()[1:] == ["    From: $(An) ../Author <author@example.org>"]
    assert (outcome.out + outcome.err).replace("\n", "").isprintable()


def test_bad_names(box):
    box.write("patches/file", "")

    for name in "../up", ".hidden", "a,b", "none", "x" * 61:
        assert "cannot name a series" in refusal(box, [patch()], "--name", name)
    assert "not a directory" in refusal(box, [patch()], "--name", "file", "--force")


def test_names_survive_an_ascii_locale(box):
    author, tester = "An Äuthor <author@example.org>", "A Tëster <tester@example.org>"
    box.write(
        "in", mails.mbox([patch(sender=author), patch().reply(f"Acked-by: {tester}", tester)])
    )
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-m", "invoke", "import", "--mail", "in"], env=env, check=True)

    text = (box.root / "patches/add-a-file/0001-add-a-file.patch").read_text()
    assert f"From: {author}\n" in text
    assert f"Acked-by: {tester}\n" in text
