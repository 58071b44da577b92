"""Which patches are taken from a mailbox, and with which trailers."""

import json
import re

import mails
import pytest
from mails import AUTHOR, REVIEWER, Mail, patch, refusal, series

from patchbed.errors import BadInput
from patchbed.source.mail.subject import Subject

TESTER = "A Tëster <tester@example.org>"
BOT = "A Bot <bot@example.org>"
LIST = "devel@example.org"


def chosen(box, thread):
    outcome = mails.run(box, thread, "--dry-run", "--json")
    assert outcome.status == 0, outcome.err
    assert not any((box.root / "patches").iterdir())
    return json.loads(outcome.out), outcome.err


def trailers(box, thread):
    return [one["trailers"] for one in chosen(box, thread)[0]["patches"]]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[PATCH v6,19/24] x", ("x", 6, 19, 24, ())),
        ("[PATCHv3 1 of 2] x", ("x", 3, 1, 2, ())),
        ("[net,V2,01/11] x", ("x", 2, 1, 11, ("net",))),
        ("[list] [RFC][PATCH RESEND 0/2]: x", ("x", None, 0, 2, ("list", "RFC"))),
        ("[PATCH v5.15 2/3] x", ("x", None, 2, 3, ("v5.15",))),
        ("[PATCH] Fix a[i[0]] in 1/2 of v2", ("Fix a[i[0]] in 1/2 of v2", None, 1, 1, ())),
        ("[PATCH] fw: Load it", ("fw: Load it", None, 1, 1, ())),
    ],
)
def test_subjects(line, expected):
    subject = Subject.parse(line)

    assert (subject.title, subject.version, subject.number, subject.total, subject.tags) == expected
    assert not subject.reply


def test_json(box):
    cover, first = series("PATCH v2", total=1)
    thread = [cover.but(body=f"Overview.\n\nbase-commit: {'ab' * 20}\n"), first, *series(day=2)]

    assert chosen(box, thread)[0] == {
        **{"format": 1, "kernel": None, "verdict": None},
        "name": "add-files",
        "version": 2,
        "earlier_versions": [1],
        "base_commit": "ab" * 20,
        "message_id": "1.0@example.org",
        "prerequisites": [],
        "stacks_on": [],
        "cover": "Add files",
        "patches": [{"subject": "Add files, part 1", "author": AUTHOR, "trailers": []}],
    }


@pytest.mark.parametrize(
    ("thread", "day", "said"),
    [
        (series() + series("PATCH v2", day=2), 2, "taking v2 of 'Add files', the newest complete"),
        (series("PATCH v9") + series("PATCH v10", day=2), 2, "taking v10"),
        (series() + series("PATCH v2", day=2)[:2], 1, "v2 of 'Add files' is incomplete"),
        (series() + series("PATCH RESEND", day=2), 2, "taking v1"),
        (series("RFC") + series("RFC v2", day=2) + series(day=3), 3, "taking v1"),
        (series("PATCH v2") + series(day=2), 1, "though it was sent later"),
    ],
    ids=["newer", "by number", "incomplete", "sent again", "after an RFC", "lower but later"],
)
def test_the_version_that_is_taken(box, thread, day, said):
    result, err = chosen(box, thread)

    assert result["message_id"] == f"{day}.0@example.org"
    assert said in err


def test_an_incomplete_series_names_its_gap(box):
    cover, first, _, third = series(total=3)

    assert "it lacks 2/3\n" in refusal(box, [cover, first, third])
    assert "it lacks 1/3, 2/3, 3/3\n" in refusal(box, [cover])


def test_a_gap_is_not_filled_from_another_revision(box):
    assert "incomplete" in refusal(box, series()[:2] + series("PATCH v2", day=2)[::2])
    assert "incomplete" in refusal(box, series()[:2] + series("PATCH RESEND", day=2)[::2])


def test_separate_series_are_listed_with_the_flag_that_picks_each(box):
    both = series() + series(day=2, title="Other work")
    message = refusal(box, both)

    assert "2 separate series:\n  v1 of 'Add files': --msgid=1.0@example.org\n" in message
    for flag, cover in zip(
        re.findall(r"--msgid=\S+", message), ["Add files", "Other work"], strict=True
    ):
        assert json.loads(mails.run(box, both, flag, "--json").out)["cover"] == cover


def test_any_message_of_its_thread_picks_a_series(tmp_path):
    report = Mail("It hangs", "Help.\n", "report")
    fix = patch("[PATCH] Mend it", id="fix@example.org", parent=report.id)
    thread = [
        *series(),
        report,
        fix,
        fix.reply("Thanks."),
        Mail("Hello", "Hi.\n", "hi@example.org"),
    ]

    for id in "report", "<fix@example.org>", "https://example.org/all/Reviewer.fix@example.org/":
        assert mails.read(tmp_path, thread, id)[0].name == "mend-it"
    with pytest.raises(BadInput, match="has no message gone@"):
        mails.read(tmp_path, thread, "gone@example.org")
    with pytest.raises(BadInput, match="no patch in the thread of hi@"):
        mails.read(tmp_path, thread, "hi@example.org")


@pytest.mark.parametrize(
    ("subject", "parent"),
    [
        ("[tip: perf/core] Add files, part 2", "1.2@example.org"),
        ("[tip:perf/core] Add files, part 2", ""),
        ("[git:media/next] Add files, part 2", ""),
        ('Applied "Add files, part 2" to the sound tree', "1.2@example.org"),
        ('Patch "Add files, part 2" has been added to the 6.1-stable tree', ""),
        ('FAILED: patch "[PATCH] Add files, part 2" failed to apply to 6.1-stable tree', ""),
        ("+ add-files-part-2.patch added to mm-unstable branch", ""),
        ("Merged: Add files, part 2", "1.2@example.org"),
    ],
)
def test_a_notice_is_passed_over(tmp_path, subject, parent):
    notice = patch(subject, message="Link: https://example.org/it", parent=parent, sender=BOT)
    found, said = mails.read(tmp_path, [*series(), notice.but(date="9 Jan 2024 12:00:00 +0000")])

    assert [(one.author, one.trailers) for one in found.patches] == [(AUTHOR, [])] * 2
    assert "it is a notice" in said


def test_a_notice_alone_is_no_patch(box):
    message = refusal(box, [patch("[tip: perf/core] Add a file", sender=BOT)])

    assert "it is a notice" in message
    assert "holds no patch" in message


@pytest.mark.parametrize(
    ("subject", "body", "prefix"),
    [
        ("[PATCHSET v3] Add files", "", "PATCH v3"),
        ("[PATCHSET v3 2/5] Add files", "", "PATCH"),
        ("[PATCHSETv3] Add files", patch(message="Since v2:").body, "PATCH"),
        ("[PATCHES][RFC] Add files", "", "PATCH v3"),
        ("[PATCH v3] Add files", "", "PATCH v3"),
        ("Add files", " 2 files changed, 2 insertions(+)\n", "PATCH v3"),
    ],
    ids=["patchset", "counts sets", "interdiff", "patches", "no counter", "no prefix"],
)
def test_a_cover_letter_that_is_not_numbered_0(tmp_path, subject, body, prefix):
    cover, *patches = series(prefix)
    cover = cover.but(subject=subject, body=f"Overview.\n{body}\nbase-commit: {'ab' * 20}\n")
    found, _ = mails.read(tmp_path, [cover, *patches, cover.reply(f"Acked-by: {REVIEWER}")])

    assert (found.cover.subject, found.version, found.base_commit) == ("Add files", 3, "ab" * 20)
    assert [one.trailers for one in found.patches] == [[f"Acked-by: {REVIEWER}"]] * 2


def test_a_bug_report_is_no_cover_letter(tmp_path):
    cover, *patches = series()

    assert not mails.read(tmp_path, [cover.but(subject="It hangs"), *patches])[0].cover


@pytest.mark.parametrize(
    ("shown", "headers", "message"),
    [
        ("An Author via devel", {"Reply-To": AUTHOR}, "Why."),
        ("An Author via devel", {"Reply-To": "author@example.org"}, "Why."),
        ("An Author via devel", {"Reply-To": LIST, "Cc": f"{REVIEWER}, {AUTHOR}"}, "Why."),
        ("An Author via devel", {"Reply-To": REVIEWER}, f"Why.\n\nSigned-off-by: {AUTHOR}"),
        ("\"'An Author' via devel\"", {"X-Original-From": "author@example.org"}, "Why."),
        ("devel", {"X-Original-From": AUTHOR}, "Why."),
        ("A Reviewer via devel", {"X-Original-From": REVIEWER}, f"From: {AUTHOR}\n\nWhy."),
    ],
    ids=["reply-to", "no name", "cc", "sign-off", "quoted", "no via", "from in the body"],
)
def test_the_author_behind_a_list(tmp_path, shown, headers, message):
    mail = patch(message=message, sender=f"{shown} <{LIST}>", headers=tuple(headers.items()))

    assert mails.read(tmp_path, [mail])[0].patches[0].author == AUTHOR


def test_the_reviewer_behind_a_list(tmp_path):
    reply = patch().reply(f"Acked-by: {REVIEWER}", f"A Reviewer via devel <{LIST}>")
    found, _ = mails.read(tmp_path, [patch(), reply.but(headers=(("Reply-To", REVIEWER),))])

    assert found.patches[0].trailers == [f"Acked-by: {REVIEWER}"]


def test_an_author_is_not_guessed(tmp_path):
    plain = patch(headers=(("Reply-To", REVIEWER),))

    assert mails.read(tmp_path, [plain])[0].patches[0].author == AUTHOR
    assert "looks like a list" in mails.read(tmp_path, [plain.but(sender=f"X via y <{LIST}>")])[1]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (" (the docs)", " (the docs)"),
        (" [for arm64]", " [for arm64]"),
        (" # for #2", " # for #2"),
        (" for the part in https://example.org/x", " for the part in https://example.org/x"),
        ("\n[the docs]", " [the docs]"),
        ("\n  (the docs)", " (the docs)"),
        ("<mailto:reviewer@example.org>.\nThanks (really)", ""),
    ],
)
def test_a_remark_stays_with_its_trailer(tmp_path, sent, kept):
    reply = patch().reply(f"Acked-by: {REVIEWER}{sent}\nTested-by: {REVIEWER}")
    [one] = mails.read(tmp_path, [patch(), reply])[0].patches

    assert one.trailers == [f"Acked-by: {REVIEWER}{kept}", f"Tested-by: {REVIEWER}"]


def test_stale_format_patch_files_are_not_mixed_in(box):
    unsent = [mail.but(id="", parent="") for mail in series() + series("PATCH RESEND")]

    assert "Remove the stale ones" in refusal(box, unsent)


def test_mail_without_a_patch(box):
    request = "The following changes since commit 0123abc:\n"

    assert "does not name a base commit" in refusal(box, [patch("[GIT PULL] Fixes")])
    assert "does not name a base commit" in refusal(box, [Mail("Fixes", request)])
    assert "holds no patch, in 1 message" in refusal(box, [Mail("[PATCH] Soon", "I forgot it.\n")])
    assert "holds no patch" in refusal(box, [patch().reply("> diff --git a/file b/file")])


def test_trailers_go_to_the_patch_that_was_answered(box):
    cover, first, second = series()
    question = second.reply("Is it tested?")
    replies = [
        cover.reply(f"Acked-by: {REVIEWER}"),
        first.reply(f"Acked-by: {REVIEWER}"),
        question,
        question.reply(f"Tested-by: {TESTER}", TESTER).but(encoding="base64", charset="iso-8859-1"),
    ]

    assert trailers(box, [*replies, cover, first, second]) == [
        [f"Acked-by: {REVIEWER}"],
        [f"Tested-by: {TESTER}", f"Acked-by: {REVIEWER}"],
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"> Reviewed-by: {REVIEWER}", []),
        (f"Contact: {REVIEWER}", []),
        (f"Thanks.\n-- \nAcked-by: {REVIEWER}", []),
        (patch(message=f"Or so:\n\nSigned-off-by: {REVIEWER}").body, []),
        ("Acked-by: A Reviewer\n<reviewer@example.org>", [f"Acked-by: {REVIEWER}"]),
        ('Fixes: 0123abc ("Add\nit")', ['Fixes: 0123abc ("Add it")']),
        ("file.c:1: warning: odd\n" * 50_000 + f"Acked-by: {REVIEWER}", [f"Acked-by: {REVIEWER}"]),
    ],
    ids=["quoted", "other", "signature", "own diff", "wrapped", "wrapped fixes", "long log"],
)
def test_what_counts_as_a_trailer(box, body, expected):
    reply = patch().reply(body).but(date="41 Jan 2024 12:00:00 +0000")

    assert trailers(box, [patch(), reply]) == [expected]


def test_a_trailer_in_another_name_is_left_out_aloud(box):
    result, err = chosen(box, [patch(), patch().reply(f"Tested-by: {TESTER}")])

    assert result["patches"][0]["trailers"] == []
    assert f"leaving out 'Tested-by: {TESTER}'" in err


def test_trailers_stay_with_their_version(box):
    old = series()
    thread = [*old, old[1].reply(f"Acked-by: {REVIEWER}"), *series("PATCH v2", day=2)]

    assert trailers(box, thread) == [[], []]


def test_a_patch_below_scissors_has_its_own_subject_and_author(box):
    below = f"Try this.\n\n-- >8 --\nSubject: [PATCH] Add a\n file\nFrom: {REVIEWER}\n\nWhy."
    [one] = chosen(box, [patch("Re: A question", message=below)])[0]["patches"]

    assert (one["subject"], one["author"]) == ("Add a file", REVIEWER)


def test_one_file_of_a_longer_series_is_refused_with_the_way_to_take_it_alone(box):
    first, _ = sorted(
        box.series("two", ("One", ("a", "", "a\n")), ("Two", ("b", "", "b\n"))).iterdir()
    )

    assert "remove its number from its subject" in box.refuses("import", "--mail", first)

    first.write_text(first.read_text().replace("[PATCH 1/2]", "[PATCH]"))
    assert box.invoke("import", "--mail", first).status == 0
