"""patchbed as the check command of the real b4."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mails
import pytest
from reviews import as_mailed

FIRST = "Name the result", ("kernel/answer.h", "", "#define LATE 0\n")
SOUND = "Use the name", ("kernel/main.c", "return 0;", "return LATE;")
FAULTY = "Use the name", ("kernel/main.c", "return 0;", "return LATER;")
MANUAL = Path(__file__).parents[2] / "docs/maintaining.md"
# What the key `c` of `b4 review tui` does, once the series has its branch.
REVIEW = """
import json, mailbox, sys, tempfile, b4, b4.review
from b4.review import checks
b4._setup_main_config()
messages = b4.split_and_dedupe_pi_results(open(sys.argv[1], "rb").read())
box = b4.LoreMailbox()
for message in messages:
    box.add_message(message)
series, top = box.get_series(), b4.git_get_toplevel()
series.change_id = "late"
b4.review.create_review_branch(top, "b4/review/late", "base", series, "", "%s")
with tempfile.NamedTemporaryFile("w") as file:
    json.dump(b4.review.load_tracking(top, "b4/review/late")[1], file)
    file.flush()
    env, (each, whole) = {"B4_TRACKING_FILE": file.name}, checks.load_check_cmds()
    cover, *patches = ((one.msgid, one.msg) for one in series.patches)
    found = [*checks.run_perpatch_checks(patches, each, top, extra_env=env).values()]
    whole = [f"{command} --skip boot,tests" for command in whole]
    print(json.dumps([*found, checks.run_series_checks(cover, whole, top, extra_env=env)]))
"""

pytestmark = pytest.mark.parametrize("second", [SOUND, FAULTY], ids=["sound", "faulty"])


@pytest.fixture
def checkout(box, monkeypatch):
    """The fake tree as a maintainer has it, set up with the manual's own lines."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    box.commit()
    box.git("tag", "base")
    box.git("config", "user.name", "An Author")
    box.git("config", "user.email", "author@example.org")
    box.write(".gitignore", "*\n").rename(box.root / "ignore")
    (box.linux / ".patchbed").mkdir()
    (box.root / "ignore").rename(box.linux / ".patchbed/.gitignore")
    (box.root / "kernel-config").rename(box.linux / ".patchbed/kernel-config")
    lines = re.findall(r"(?m)^git config b4\..*", MANUAL.read_text())
    assert len(lines) == 4
    subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=box.linux, check=True)
    return box


def run(box, *command):
    done = subprocess.run(
        command, cwd=box.linux, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def commit(box, *patches):
    for subject, change in patches:
        box.replace(box.linux / change[0], *change[1:])
        box.git("commit", "-qsam", f"{subject}\n\nWhy.")


def test_b4_prep(checkout, second):
    run(checkout, "b4", "--offline-mode", "prep", "--new", "late", "--fork-point", "base")
    commit(checkout, FIRST, second)

    said = run(checkout, "b4", "--offline-mode", "prep", "--check").stderr

    assert ("LATER" in said) == (second is FAULTY)
    assert f"Success: {1 if second is FAULTY else 2}, Warning: 0" in said


def test_b4_am(checkout, second):
    path = checkout.write("in.mbox", mails.mbox(as_mailed(checkout, FIRST, second)))

    said = run(
        checkout, "b4", "--offline-mode", "am", "--check", "-o", checkout.root, "-m", path
    ).stderr

    assert bool(re.search(r"ERROR: module: kernel/main.c:\d+: .*LATER", said)) == (second is FAULTY)
    assert said.count("passed all checks") == (1 if second is FAULTY else 2)


@pytest.mark.long
def test_b4_review(checkout, second):
    path = checkout.write("in.mbox", mails.mbox(as_mailed(checkout, FIRST, second)))
    checkout.git("checkout", "-qb", "applied")
    commit(checkout, FIRST, second)
    checkout.git("checkout", "-q", "base")
    checkout.git("fetch", "-q", ".", "applied")  # b4 takes the patches from FETCH_HEAD.

    found = json.loads(run(checkout, sys.executable, "-c", REVIEW, path).stdout)

    statuses = [one["status"] for [one] in found]
    assert statuses == (["pass", "fail", "fail"] if second is FAULTY else ["pass"] * 3)
    assert all(("LATER" in one["details"]) == (one["status"] == "fail") for [one] in found)
    assert all(Path(one["url"].removeprefix("file://")).is_file() for [one] in found)
