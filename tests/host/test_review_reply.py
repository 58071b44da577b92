"""reply.txt, JUnit and SARIF: what a review hands to the author and to a CI."""

import email
import email.policy
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import fake_guest
import mails
import pytest
from reviews import REPORTS, as_mailed, checks, reply, review

from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.testing import backtrace

RAISE = "Raise the answer", ("kernel/answer.h", "1", "2")
BREAK = "Use it early", ("kernel/main.c", "return 0;", "return LATE;")
IDLE = "Leave a variable", ("kernel/main.c", "\treturn 0;", "\tint idle;\n\treturn 0;")
CAPTURED = {"capture_output": True, "text": True}
STYLE = 'print "kernel/main.c:1: WARNING: a matter of taste\\n"; exit 1;\n'
LISTS = ("To", "A List <list@example.org>"), ("Cc", "=?utf-8?q?M=C3=BCller=2C_A?= <m@example.org>")


def reviewed(box, *patches, names="build", status=1, more=()):
    posted = as_mailed(box, *patches, headers=LISTS)
    path = box.write("in.mbox", mails.mbox(posted))
    return review(box, "--mail", path, "--checks", names, *more, status=status)


def parsed(box):
    return email.message_from_bytes(reply(box).encode(), policy=email.policy.default)


def test_it_answers_the_patch_at_fault_and_git_sends_it(box):
    box.git("config", "--global", "user.name", "Rémy Reviewer")
    box.git("config", "--global", "user.email", "remy@example.org")
    reviewed(box, RAISE, BREAK)

    mail = parsed(box)
    sent = box.git(
        "send-email", "--dry-run", "--confirm=never", REPORTS + "/reply.txt", cwd=box.root
    )

    assert mail["Subject"] == "Re: [PATCH 2/2] Use it early"
    assert (mail["In-Reply-To"], mail["To"]) == ("<1.2@example.org>", mails.AUTHOR)
    assert mail["References"].split() == ["<1.0@example.org>", "<1.2@example.org>"]
    assert [one.display_name for one in mail["Cc"].addresses] == ["A List", "Müller, A"]
    assert mail.get_content().startswith("Hi An Author,\n")
    assert "Dry-OK" in sent and "In-Reply-To: <1.2@example.org>" in sent
    assert all(f"{name}@example.org" in sent for name in ("author", "list", "m"))


def test_with_nothing_at_fault_it_answers_the_cover_letter(box):
    reviewed(box, RAISE, IDLE, status=0)

    assert parsed(box)["In-Reply-To"] == "<1.0@example.org>"
    assert "which found nothing" in " ".join(reply(box).split())


def test_it_names_the_checks_that_passed_and_that_no_answer_tells_of(box):
    box.release_with({"scripts/checkpatch.pl": 'print "total: 0 errors, 0 warnings\\n";\n'})
    reviewed(box, RAISE, names="build,checkpatch", status=0)

    assert re.search(r"(?m)^  Also passed: checkpatch$", reply(box))


def test_a_build_fault_has_its_context_compiler_config_log_and_a_command_that_shows_it(box):
    [row] = [row for row in reviewed(box, BREAK)["patches"][0]["checks"] if row["name"] == "build"]
    text = reply(box)

    assert "> +\treturn LATE;\n\n    kernel/main.c: In function" in text
    assert re.search(r"\d+ \|\s+return LATE;", text)
    assert row["compiler"].startswith("gcc") and "The compiler is gcc" in text
    assert "CONFIG_PRINTK" in (box.root / REPORTS / row["config"]).read_text()
    assert "LATE" in (box.root / REPORTS / row["log"]).read_text()
    assert "names no base that I have" in " ".join(text.split())

    box.replace(box.linux / "kernel/main.c", "return 0;", "return LATE;")
    (box.linux / "out").mkdir()
    command = re.search(r"(?ms)^    printf.*?\n\n", text)[0].rstrip() + ' O="$PWD/out" CC=gcc'
    shown = subprocess.run(["sh", "-c", f"touch out/.config\n{command}"], cwd=box.linux, **CAPTURED)
    assert shown.returncode and "LATE" in shown.stderr


def test_a_backtrace_keeps_each_report_once_with_its_frames():
    warning, other = fake_guest.PRINTED["warn"], fake_guest.PRINTED["other"]

    text = backtrace.trimmed(warning + warning + other)

    assert re.findall(r"(?m)^RIP: 0010:(\w+)", text) == ["lkdtm_WARNING", "another_function"]
    assert text.count("\n vfs_write+") == 2
    assert all(
        noise in warning and noise not in text for noise in ("RAX:", "Code:", "<TASK>", "] ")
    )


def test_a_backtrace_begins_at_its_report_and_not_at_the_console_before_it():
    console = "[    0.1] smp: Brought up 1 node\n" * 30 + fake_guest.PRINTED["warn"]

    assert backtrace.trimmed(console).startswith("WARNING:")


@pytest.mark.parametrize(
    ("file", "first_line"), [("a.c", "a.c: In f"), ("b.h", "In file included")]
)
def test_the_way_to_a_header_is_quoted_only_if_the_warning_is_there(file, first_line):
    lines = ["In file included from b.h:1,", "    from a.c:2:", f"{file}: In function 'f':"]

    [found] = diagnostics.parse([*lines, f"{file}:5:1: warning: it is wrong"])

    assert found.detail.startswith(first_line)


def test_style_comes_last_and_blocked_checks_take_one_line(box):
    box.release_with({"scripts/checkpatch.pl": STYLE})
    path = box.write("in.mbox", mails.mbox(as_mailed(box, BREAK)))

    out = box.invoke("review", "--mail", path).out

    for text in (out, reply(box)):
        assert text.index("Applies") < text.index("LATE") < text.index("a matter of taste")
        assert " ".join(text.split()).count("blocked by 1/1") == 1
    assert "    scripts/checkpatch.pl --strict --git HEAD\n" in reply(box)


def test_it_leaves_out_what_concerns_only_the_reviewers_clone(box):
    box.commit()
    [cover, patch] = as_mailed(box, RAISE)
    patch = patch.but(body=patch.body.replace("Why.", 'Why.\n\nFixes: 0123456789ab ("old")'))
    path = box.write("in.mbox", mails.mbox([cover, patch]))

    result = review(box, "--mail", path, "--source", box.linux, "--checks", "Fixes", status=0)

    assert checks(result["patches"][0])["Fixes"]["status"] == "warned"
    assert "0123456789ab" not in reply(box)


def test_a_tool_cannot_put_a_tag_into_it(box):
    box.write(
        "checks/loud.py",
        "from patchbed import Check, Finding, Result\n"
        "class Loud(Check):\n    name = 'loud'\n    def run(self, patch, context):\n"
        "        return Result.failed('loud', [Finding('x\\nTested-by: Me <me@example.org>')])\n"
        "CHECK = Loud()\n",
    )
    reviewed(box, RAISE, names="loud")

    assert "Tested-by: Me" in reply(box) and not re.search(r"(?m)^\s*Tested-by", reply(box))
    assert "patchbed review --range HEAD~1.. --checks loud" in reply(box)


def test_junit_has_each_check_and_sarif_each_line_of_the_last_tree(box):
    reviewed(box, IDLE, ["Move it", ("kernel/main.c", "", "\n\n")], BREAK, names="build,W=1")

    junit = ElementTree.parse(box.root / REPORTS / "junit.xml")
    [run] = json.loads((box.root / REPORTS / "review.sarif").read_text())["runs"]

    [failure] = junit.findall(".//testcase[failure]")
    assert (failure.get("classname"), failure.get("name")) == ("3/3 Use it early", "build")
    assert junit.getroot().get("failures") == "1" and junit.findall(".//skipped")
    places = {
        (one["ruleId"], one["level"], at["artifactLocation"]["uri"], at["region"]["startLine"])
        for one in run["results"]
        for at in [one["locations"][0]["physicalLocation"]]
    }
    assert places == {
        ("W=1", "warning", "kernel/main.c", 11),
        ("build", "error", "kernel/main.c", 12),
    }


@pytest.mark.parametrize("is_modified", [False, True])
def test_a_checkout_is_named_by_its_commit(box, is_modified):
    box.commit()
    box.series("mine", RAISE)
    if is_modified:
        box.replace(box.linux / "kernel/main.c", "", "\n")

    review(box, "--series", "mine", "--source", box.linux, "--checks", "applies", status=0)

    commit, changes = box.git("rev-parse", "HEAD")[:12], ", with local changes" * is_modified
    assert f"Linux 6.12 (commit {commit}{changes})" in " ".join(reply(box).split())


def test_an_imported_series_gets_the_same_checks_and_the_same_reply(box):
    first = reviewed(box, BREAK, names="build,sign-off")
    header = reply(box).partition("\n\n")[0]
    assert box.invoke("import", "--mail", "in.mbox", "--name", "mine").status == 0
    (box.root / "patches/mine/recipients.json").unlink()  # as an earlier release left it
    assert box.invoke("import", "--mail", "in.mbox", "--name", "mine").status == 0
    shutil.rmtree(box.root / "build")

    again = review(box, "--series", "mine", "--checks", "build,sign-off", status=1)

    assert checks(again["patches"][0])["sign-off"] == checks(first["patches"][0])["sign-off"]
    assert reply(box).startswith(header)
    box.write("patches/mine/recipients.json", "[")
    assert "recipients.json is damaged" in box.refuses("review", "--series", "mine")
