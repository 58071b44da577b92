"""Patches with other prefixes than a/ and b/, and the mails of stable trees."""

import mails
import pytest
from mails import AUTHOR
from test_export import Exporting, reword

from patchbed.source import prefixes

MAINTAINER = "A Maintainer <maintainer@example.org>"
MESSAGE = f"commit {'a' * 40} upstream.\n\nWhy."
REVIEW = "6.12-stable review patch.  If anyone has any objections, please let me know.\n\n"
REVIEW += f"{'-' * 18}\n\n"
ADDED = "\nThis is a note to let you know that I've just added the patch titled\n\n    Add it\n\n"
ADDED += "to the 6.12-stable tree.\n\n\n"
DATE = "Mon, 1 Jan 2024 00:00:00 +0000"


def test_every_kind_of_change_under_any_prefixes(box):
    for name in "gone", "moved", "mode", "a b", "größe":
        box.replace(box.linux / "kernel" / name, "", f"{name}\n" * 9)
    box.commit()
    (box.linux / "kernel/gone").unlink()
    (box.linux / "kernel/moved").rename(box.linux / "kernel/moved here")
    (box.linux / "kernel/mode").chmod(0o755)
    (box.linux / "kernel/blob").write_bytes(bytes(range(256)))
    for name in "Makefile", "kernel/a b", "kernel/größe", "kernel/new.c", "vendor/lib/new.c":
        box.replace(box.linux / name, "", "-- one\n++ two\n")
    box.commit()
    usual = box.git("format-patch", "-1", "--stdout")

    for options in [
        ["--no-prefix"],
        ["--src-prefix=i/", "--dst-prefix=w/"],
        ["--src-prefix=old/tree/", "--dst-prefix=new/tree/"],
        ["--src-prefix=old:", "--dst-prefix=new:"],
        ["--src-prefix=linux/", "--dst-prefix=linux/"],
    ]:
        mail = box.git("format-patch", "-1", "--stdout", *options).encode()
        assert prefixes.standardize(mail, None, origin="").decode() == usual, options

    bare = box.git("diff", "--binary", "--no-prefix", "HEAD^")
    assert prefixes.standardize(bare.encode(), None, origin="").decode() in usual


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ("/dev/null", "kernel/new.c", "b/kernel/new.c"),
        ("/dev/null", "linux/kernel/new.c", "linux/kernel/new.c"),
        ("/dev/null", "kernel/mm/new.c", "kernel/mm/new.c"),
        ("kernel/Makefile", "kernel.new/Makefile", "kernel.new/Makefile"),
        ("./mm/a.c.orig", "./mm/a.c", "b/mm/a.c"),
    ],
)
def test_a_plain_diff_gets_a_prefix_only_if_it_starts_at_the_top(old, new, path):
    diff = f"--- {old}\tdate\n+++ {new}\tdate\n@@ -0,0 +1 @@\n+text\n".encode()

    assert f"+++ {path}\tdate\n".encode() in prefixes.standardize(diff, None, origin="")


@pytest.mark.parametrize("imported", [True, False])
def test_a_new_file_of_a_mail_without_prefixes_lands_in_its_directory(box, imported):
    mail = mails.patch(file="kernel/new.c")
    mail = mail.but(body=mail.body.replace(" a/", " ").replace(" b/", " "))
    if imported:
        mails.store(box, [mail]).rename(box.root / "patches/s")
    (s := Exporting(box)).edit({} if imported else {"a.patch": bytes(mail)})
    before = s.files()

    assert s.git("diff", "--name-only", "base").split() == ["kernel/new.c"]
    assert s.export() == before


@pytest.mark.parametrize("encoding", ["8bit", "base64"])
def test_a_stable_review_mail_is_by_the_author_below_the_notice(tmp_path, encoding):
    author = "Jörg Author <author@example.org>"
    for top in REVIEW, REVIEW.replace("patch.  ", "patch.\n"), REVIEW.replace("stable", "rc1"), "":
        mail = mails.patch("[PATCH 6.12 1/1] Add it", message=f"{top}From: {author}\n\n{MESSAGE}")
        found, _ = mails.read(tmp_path, [mail.but(sender=MAINTAINER, encoding=encoding)])

        assert [(one.author, one.body) for one in found.patches] == [(author, MESSAGE)]


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        ("[PATCH 6.12 1/1] Add it", f"{REVIEW}From: {AUTHOR}\n\n{MESSAGE}"),
        (
            'Patch "Add it" has been added to the 6.12-stable tree',
            f"{ADDED}>From {'a' * 40} Mon Sep 17 00:00:00 2001\nFrom: {MAINTAINER}\nDate: {DATE}\n"
            f"Subject: Add it\nTo: list@example.org\n\nFrom: {AUTHOR}\n\n{MESSAGE}",
        ),
        (
            'Patch "Add it" has been added to the 6.12-stable tree',
            f"{ADDED}commit {'b' * 40}\nAuthor: {AUTHOR}\nDate:   {DATE}\n\n    Add it\n    \n    "
            + MESSAGE.replace("\n", "\n    "),
        ),
    ],
    ids=["review", "added, as a mail", "added, as git shows it"],
)
def test_a_stable_mail_under_patches_keeps_its_author(box, subject, message):
    mail = mails.patch(subject, message=message, sender=MAINTAINER)
    (s := Exporting(box)).edit({"a.eml": bytes(mail)})
    log = "log", "-1", "--format=%an <%ae>%n%B"
    assert s.git(*log).strip() == f"{AUTHOR}\nAdd it\n\n{MESSAGE}"

    s.redo("pick 1", reword("Reworded"))
    s.export()

    assert s.git(*log).strip() == f"{AUTHOR}\nReworded\n\nA new reason."
