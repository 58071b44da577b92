"""Which patches are taken from a mailbox, and with which trailers."""

import json

import mails
import pytest
from mails import AUTHOR, REVIEWER, Mail, patch, refusal, series

from patchbed.source.mail.subject import Subject

TESTER = "A Tëster <tester@example.org>"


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
        "name": "add-files",
        "version": 2,
        "earlier_versions": [1],
        "base_commit": "ab" * 20,
        "message_id": "1.0@example.org",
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


def test_separate_series_are_listed(box):
    message = refusal(box, series() + series(day=2, title="Other work"))

    assert "2 separate series:\n  v1 of 'Add files'\n  v1 of 'Other work'\n" in message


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
