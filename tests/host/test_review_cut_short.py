"""A review that a deadline, Ctrl-C or an error ends: what it leaves, and how it goes on."""

import errno
import json
import signal

import pytest
from reviews import REPORTS, checks, reply

from patchbed.guest.machine import Machine
from patchbed.reviews.journal import Journal
from patchbed.workflows import review_input

RAISE = "Raise the answer", ("kernel/answer.h", "1", "2")
# It notes each test that it runs. The file `stop` names a test and a signal that comes during it.
SUITE = """
import signal
from pathlib import Path
from patchbed import Case, Suite

class Noted(Suite):
    name = "noted"

    def tests(self, kernel):
        return ["a", "b", "c", "d"]

    def run(self, test, shell):
        stop = Path("stop")
        if stop.exists() and (words := stop.read_text().split())[0] == test:
            stop.unlink()
            signal.raise_signal(getattr(signal, words[1]))
        with open("ran", "a") as ran:
            ran.write(test if shell.guest.kernel.tree.series else "")
        return Case(test)

SUITE = Noted()
"""
# It finds one thing, and is then interrupted if the file `halt` is there.
HALTING = """
import signal
from pathlib import Path
from patchbed import Check, Finding, Result, Scope, Stage

class Halting(Check):
    name, scope, stage = "halting", Scope.SERIES, Stage.{stage}

    def run(self, submission, context):
        yield Result.warned("an early finding", [Finding("its details")])
        print("the check goes on")
        if Path("halt").exists():
            Path("halt").unlink()
            signal.raise_signal(signal.SIGINT)

CHECK = Halting()
"""
# It passes only in its first run. Its second, which is on the base, is interrupted.
GUEST_TEST = """
import os, signal, pytest

@pytest.mark.series("mine")
def test_it(vm):
    vm.run("true")
    with open("ran", "a") as ran:
        ran.write("x")
    if os.path.getsize("ran") == 2:
        os.kill(os.getppid(), signal.SIGINT)
        signal.pause()
    assert os.path.getsize("ran") == 1
"""
NOTED = "review", "--series", "mine", "--suite", "noted", "--checks", "boot,suite,halting"


@pytest.fixture
def noted(box):
    box.series("mine", RAISE)
    box.write("suites/noted.py", SUITE)
    box.write("checks/halting.py", HALTING.format(stage="COVERAGE"))
    return box


def written(box):
    return json.loads((box.root / REPORTS / "review.json").read_text())


def ran(box):
    """Return the tests that have run with the series since this was last asked."""
    text = (box.root / "ran").read_text()
    box.write("ran", "")
    return text


@pytest.mark.parametrize(
    ("number", "status", "why"),
    [
        ("SIGINT", 130, "the review was interrupted"),
        ("SIGALRM", 1, "the deadline of 900 s has passed"),
    ],
)
def test_it_leaves_a_report_and_goes_on_within_the_suite(noted, number, status, why):
    noted.write("stop", f"d {number}")

    outcome = noted.invoke(*NOTED, "--deadline", "900")

    result = written(noted)
    assert (outcome.status, result["verdict"], result["cut_short"]) == (status, "incomplete", why)
    found = [(one["name"], one["status"], one["at_fault"]) for one in result["checks"]]
    assert found == [
        ("boot", "passed", None),
        ("suite", "not run", None),
        ("halting", "not run", None),
    ]
    assert "Verdict: incomplete" in outcome.out
    assert (ran(noted), Machine(noted.root / "build/review/vm").running()) == ("abc", False)

    again = noted.invoke(*NOTED)

    assert (again.status, written(noted)["cut_short"]) == (0, "")
    assert "going on where the last review of this series stopped" in again.err
    assert ran(noted) == "cd"  # Nobody had waited for the late reports of c.
    assert checks(written(noted))["suite"]["reason"] == "noted: 4 passed"


def test_an_error_leaves_a_report_and_only_an_unfinished_review_goes_on(noted, monkeypatch):
    add = Journal.add

    def fill_the_disk(journal, task, results):
        add(journal, task, results)
        if task.check == "suite":
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Journal, "add", fill_the_disk)
        outcome = noted.invoke(*NOTED, "--json")

    result = json.loads(outcome.out)
    assert (outcome.status, result["verdict"], ran(noted)) == (3, "incomplete", "abcd")
    assert checks(result)["halting"]["reason"] == "an error ended the review"
    assert (noted.invoke(*NOTED).status, ran(noted)) == (0, "")
    assert written(noted)["checks"][:2] == result["checks"][:2]
    assert (noted.invoke(*NOTED).status, ran(noted)) == (0, "abcd")


def test_a_finished_run_of_the_guest_tests_is_kept(box):
    box.series("mine", RAISE)
    box.write("tests/guest/test_it.py", GUEST_TEST)
    words = "review", "--series", "mine", "--checks", "tests"

    statuses = [box.invoke(*words).status for _ in range(2)]

    assert (statuses, ran(box)) == ([130, 0], "xxx")  # with the series, and twice without
    assert [(test["before"], test["after"]) for test in written(box)["tests"]] == [
        ("failed", "passed")
    ]


def test_a_change_to_the_series_or_to_a_test_starts_it_afresh(noted):
    noted.write("data", "one")
    changes = [
        lambda: None,
        lambda: noted.series("mine", ["Raise the answer", ("kernel/answer.h", "1", "3")]),
        lambda: noted.write("suites/noted.py", f"{SUITE}# Edited.\n"),
        lambda: noted.write("data", "two"),
    ]
    for change in changes:
        change()
        noted.write("halt", "")

        outcome = noted.invoke(*NOTED, "--cmd", "true", "--copy", "data")

        assert (outcome.status, ran(noted)) == (130, "abcd")


def test_findings_come_at_once_and_what_did_not_finish_is_folded(box):
    box.series("mine", RAISE, ["Again", ("kernel/answer.h", "2", "3")])
    box.write("checks/halting.py", HALTING.format(stage="TEXT"))
    box.write("halt", "")

    outcome = box.invoke("review", "--series", "mine")

    said = "series, halting: warned (an early finding)\n  its details\nthe check goes on\n"
    assert (outcome.status, said in outcome.err, "building" in outcome.err) == (130, True, False)
    assert checks(written(box))["halting"]["status"] == "not run"
    assert "its details" in outcome.out
    assert " ".join(outcome.out.split()).count("build, warnings, module, options") == 1
    assert outcome.out.count("interrupted") == reply(box).count("interrupted") == 2


def test_the_deadline_holds_before_there_is_a_plan(box, monkeypatch):
    def slow(*_, **__):
        assert 0 < signal.getitimer(signal.ITIMER_REAL)[0] <= 900
        signal.raise_signal(signal.SIGALRM)

    monkeypatch.setattr(review_input, "find", slow)

    outcome = box.invoke("review", "--series", "mine", "--deadline", "900")

    assert (outcome.status, written(box)["verdict"]) == (1, "incomplete")
    assert "the deadline of 900 s has passed" in outcome.out
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
