"""review --all: every series of a mailbox."""

import json

import mails
import pytest
from reviews import as_mailed

QUEUE = "build/results/queue"
RAISE = "Raise the answer", ("kernel/answer.h", "1", "2")
BREAK = "Use it early", ("kernel/main.c", "return 0;", "return LATE;")
MENDED = "Use it early", ("kernel/main.c", "return 0;", "return 3;")


def queue(box, posted, *flags, status):
    path = posted if isinstance(posted, str) else box.write("list.mbox", mails.mbox(posted))
    outcome = box.invoke("review", "--mail", path, "--all", "--checks=build", "--json", *flags)
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out)


def verdicts(result):
    return {one["subject"]: (one["verdict"], one["is_new"]) for one in result["series"]}


def test_a_bad_series_does_not_stop_the_others_and_a_second_run_does_what_is_new(box):
    first, second = (
        as_mailed(box, BREAK, title="Early"),
        as_mailed(box, RAISE, day=2, title="Raise"),
    )
    cut = mails.series(day=3, title="Cut short")[:2]
    posted = [*first, *second, *cut, mails.patch("[PATCH 1/9999] Endless", id="9@example.org")]

    result = queue(box, posted, status=1)

    assert verdicts(result) == {
        "Early": ("failed", True),
        "Raise": ("passed", True),
        "Cut short": ("not reviewed", True),
        "message 7": ("not reviewed", True),
    }
    assert result == json.loads((box.root / QUEUE / "queue.json").read_text())
    page = (box.root / QUEUE / "index.html").read_text()
    assert "lacks 2/2" in page and str(box.root) not in page
    for one in result["series"][:2]:
        assert f'href="{one["folder"]}/index.html"' in page
        assert (box.root / QUEUE / one["folder"] / "reply.txt").exists()

    tag = second[1].reply(f"Reviewed-by: {mails.REVIEWER}")
    newer = as_mailed(box, MENDED, day=4, title="Early", prefix="PATCH v2")
    result = queue(box, [*first, *second, tag, *newer], status=0)

    assert verdicts(result) == {"Early": ("passed", True), "Raise": ("passed", False)}


def test_another_tree_or_other_flags_make_a_series_new(box):
    posted = as_mailed(box, RAISE, title="Raise")
    queue(box, posted, status=0)
    assert verdicts(queue(box, posted, "--plan", status=0)) == {"Raise": ("passed", False)}
    assert verdicts(queue(box, posted, "--checks=W=1", "--plan", status=0))["Raise"][0] == "waiting"

    box.replace(box.linux / "kernel/answer.h", "1", "2")
    box.release("6.12")

    assert verdicts(queue(box, posted, status=0)) == {"Raise": ("already applied", True)}


def test_another_patchbed_makes_a_series_new(box, monkeypatch):
    code = box.write("installed/checks.py", "RULES = 1\n")
    monkeypatch.setattr("patchbed.workflows.review.PACKAGE", code.parent)
    posted = as_mailed(box, RAISE, title="Raise")
    queue(box, posted, status=0)
    assert verdicts(queue(box, posted, "--plan", status=0)) == {"Raise": ("passed", False)}

    code.write_text("RULES = 2\n")

    assert verdicts(queue(box, posted, "--plan", status=0)) == {"Raise": ("waiting", True)}


def test_shards_share_out_a_maildir(box):
    titles = [f"Series {letter}" for letter in "abcdefgh"]
    for day, title in enumerate(titles, start=1):
        for mail in mails.series(total=1, day=day, title=title):
            box.write(f"Maildir/cur/{mail.id}:2,", bytes(mail))

    shares = [
        verdicts(queue(box, "Maildir", "--plan", f"--shard={n}/3", status=0)) for n in (1, 2, 3)
    ]

    assert sorted(title for share in shares for title in share) == titles
    assert max(map(len, shares)) < len(titles)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--all"], "every series of --mail"),
        (["--mail", "list.mbox", "--shard", "1/2"], "give that too"),
        (["--mail", "list.mbox", "--all", "--shard", "3/2"], "I from 1 to N"),
        (["--mail", "list.mbox", "--all", "--checks", "biuld"], "unknown check"),
    ],
)
def test_a_mistake_in_the_flags_is_refused_at_once(box, flags, cause):
    box.write("list.mbox", mails.mbox(mails.series()))

    assert cause in box.refuses("review", *flags)
