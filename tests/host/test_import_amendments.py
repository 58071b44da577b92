"""Patches that are sent alone, after their series."""

import pytest
from mails import AUTHOR, REVIEWER, patch, read, series

from patchbed.errors import BadInput

V1 = COVER, FIRST, SECOND, THIRD = series(total=3)
QUESTION = SECOND.reply("Why this?")
ACK = f"Acked-by: {REVIEWER}"


def alone(prefix, part=2, *, to=SECOND, day=2, sender=AUTHOR):
    return patch(f"[{prefix}] Add files, part {part}", f"file{part}", "new").but(
        id=f"{day}.{part}@example.org",
        parent=to.id if to else "",
        date=f"{day} Jan 2024 12:00:00 +0000",
        sender=sender,
    )


def taken(found):
    """The day and the part of each patch."""
    return " ".join(one.message_id.partition("@")[0] for one in found.patches)


@pytest.mark.parametrize(
    ("later", "version", "expected"),
    [
        ([alone("PATCH v2 2/3")], 2, "1.1 2.2 1.3"),
        ([alone("PATCH v2")], 2, "1.1 2.2 1.3"),
        ([alone("PATCH RESEND 2/3", to=COVER)], 1, "1.1 2.2 1.3"),
        ([alone("PATCH v1.1 2/3")], 1, "1.1 2.2 1.3"),
        ([QUESTION, alone("PATCH", to=QUESTION)], 1, "1.1 2.2 1.3"),
        ([alone("PATCH v2 2/3"), alone("PATCH v3", day=3)], 3, "1.1 3.2 1.3"),
        ([alone("PATCH v2 2/3"), alone("PATCH v2 3/3", 3, to=THIRD)], 2, "1.1 2.2 2.3"),
        ([alone("v2 1/3", 1, to=COVER), alone("v2 3/3", 3, to=COVER, day=3)], 2, "2.1 1.2 3.3"),
        ([alone("PATCH 4/4", 4, to=COVER)], 1, "1.1 1.2 1.3 2.4"),
        ([alone("PATCH 4/3", 4, to=THIRD)], 1, "1.1 1.2 1.3 2.4"),
        ([alone("4/5", 4, to=COVER), alone("5/5", 5, to=COVER)], 1, "1.1 1.2 1.3 2.4 2.5"),
        ([alone("PATCH 4/4", 4), alone("PATCH v2 2/3", day=3)], 2, "1.1 3.2 1.3 2.4"),
    ],
)
def test_the_series_is_put_together(tmp_path, later, version, expected):
    found, said = read(tmp_path, V1 + later)

    assert (taken(found), found.version, found.cover.subject) == (expected, version, "Add files")
    assert f"{later[-1].subject!r} was sent alone" in said


def test_a_patch_that_was_lost_is_sent_again(tmp_path):
    question = COVER.reply("Where is 2/3?")
    found, _ = read(tmp_path, [COVER, FIRST, THIRD, question, alone("PATCH 2/3", to=question)])

    assert taken(found) == "1.1 2.2 1.3"


def test_a_whole_revision_beats_the_version_of_one_patch(tmp_path):
    found, _ = read(tmp_path, [*V1, alone("PATCH v3 2/3"), *series("PATCH v2", total=3, day=3)])

    assert taken(found) == "3.1 3.2 3.3"


NEW_COVER = series("PATCH v2", total=3, day=2)[0].but(parent=COVER.id)
NEW_FIRST = alone("PATCH v2 1/3", 1, to=COVER)
BELOW_A_LOST_COVER = (("References", f"<{COVER.id}> <{NEW_COVER.id}>"),)


@pytest.mark.parametrize(
    "later",
    [
        [alone("PATCH v2 2/3", to=None)],
        [alone("PATCH v2 2/3", sender=REVIEWER)],
        [NEW_COVER, alone("PATCH v2 2/3", to=NEW_COVER)],
        [alone("PATCH v2 2/3", to=NEW_COVER).but(headers=BELOW_A_LOST_COVER)],
        [NEW_FIRST, alone("PATCH v2 3/3", 3, to=NEW_FIRST)],
        [alone("PATCH v2 2/4")],
        [alone("PATCH v2 4/4", 4)],
        [alone("PATCH v2 1/3")],
        [alone("PATCH 5/5", 5)],
    ],
    ids=[
        "another thread",
        "another sender",
        "a new cover",
        "a lost cover",
        "sent together",
        "another total",
        "a longer v2",
        "reordered",
        "a gap",
    ],
)
def test_other_gaps_stay_incomplete(tmp_path, later):
    found, said = read(tmp_path, V1 + later)

    assert taken(found) == "1.1 1.2 1.3"
    assert "is incomplete" in said


@pytest.mark.parametrize(
    "thread",
    [
        [*V1, alone("PATCH 4/3", 4, to=COVER, sender=REVIEWER)],
        [*V1, alone("PATCH", sender=REVIEWER)],
        [COVER, FIRST, THIRD, alone("PATCH 2/3", to=COVER, sender=REVIEWER)],
    ],
    ids=["added", "same subject", "in a gap"],
)
def test_somebody_elses_patch_does_not_join(tmp_path, thread):
    with pytest.raises(BadInput, match="2 separate series"):
        read(tmp_path, thread)


@pytest.mark.parametrize(
    "single",
    [
        alone("PATCH v2", to=None),
        alone("PATCH v2").but(subject="[PATCH v2] Do it another way"),
        alone("PATCH v2").but(body=SECOND.body + THIRD.body.partition("---\n")[2]),
    ],
    ids=["another thread", "another subject", "squashed"],
)
def test_the_user_chooses_if_one_patch_may_replace_all(tmp_path, single):
    thread = [*V1, single]

    with pytest.raises(BadInput, match=r"(?s)one or all.*--msgid=1\.0@.*--msgid=2\.2@"):
        read(tmp_path, thread)
    assert taken(read(tmp_path, thread, COVER.id)[0]) == "1.1 1.2 1.3"
    assert taken(read(tmp_path, thread, single.id)[0]) == "2.2"


def test_one_patch_with_the_subject_of_the_cover_letter_replaces_all(tmp_path):
    single = alone("PATCH v2").but(subject="[PATCH v2] Add files")

    assert taken(read(tmp_path, [*V1, single])[0]) == "2.2"


def test_a_trailer_is_not_given_to_a_patch_that_its_sender_had_not_seen(tmp_path):
    again, tested = alone("PATCH v2"), f"Tested-by: {REVIEWER}"
    replies = [
        COVER.reply(ACK),
        SECOND.reply(f"Reviewed-by: {REVIEWER}"),
        again.reply("Link: https://example.org/it"),
        COVER.reply(tested).but(id="late@example.org", date="3 Jan 2024 12:00:00 +0000"),
    ]
    found, _ = read(tmp_path, [*V1, again, *replies])

    assert [one.trailers for one in found.patches] == [
        [ACK, tested],
        ["Link: https://example.org/it", tested],
        [ACK, tested],
    ]
