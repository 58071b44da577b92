"""Every task that gives a verdict, against every kind of trouble at every moment."""

import json

import pytest
from verdicts import build_with

MOMENTS = "boot", "during", "between", "after"
KINDS = {  # the exit status, and what the user must be shown
    "warn": (1, "lkdtm_WARNING"),
    "oops": (1, "NULL pointer dereference"),
    "panic": (4, "Kernel panic"),
    "hang": (4, "guest hung|did not finish booting"),
}
RECORD = "record", "--script", "script.c", "--cmd"
TASKS = {
    "test": ["test"],
    "stress": ["stress"],
    "selftests": ["selftests", "--collection", "demo"],
    "run": ["run", "workload"],
    "record": [*RECORD, "workload"],
}
trouble = pytest.mark.parametrize(("moment", "kind"), [(m, k) for m in MOMENTS for k in KINDS])


def shows(text, kind):
    return any(words in text for words in KINDS[kind][1].split("|"))


@pytest.mark.parametrize("task", TASKS)
def test_a_sound_kernel_passes(bed, task):
    build_with(bed)

    assert bed.invoke(*TASKS[task]).status == 0


@trouble
@pytest.mark.parametrize("task", TASKS)
def test_trouble_gives_its_status(bed, task, moment, kind):
    build_with(bed, f"{moment}:{kind}")
    command = TASKS[task]
    if moment == "between" and task in ("run", "record"):  # They have only one case.
        assert bed.invoke(*command).status == 0
        command = [*command[:-1], "true"]

    outcome = bed.invoke(*command)

    assert outcome.status == KINDS[kind][0], outcome
    assert shows(outcome.out + outcome.err, kind)


@trouble
def test_review_blames_the_series(bed, moment, kind):
    bed.series("mine", bed.bug(f"{moment}:{kind}"))

    outcome = bed.invoke("review", "--series", "mine", "--checks", "boot,tests", "--json")

    review = json.loads(outcome.out)
    [failed] = [check for check in review["patches"][0]["checks"] if check["status"] == "failed"]
    assert (outcome.status, review["verdict"]) == (1, "failed")
    assert (failed["name"], failed["at_fault"]) == (
        "boot" if moment == "boot" else "tests",
        "series",
    )
    assert shows(str(failed), kind)


@trouble
def test_bisect_finds_the_patch(bed, moment, kind):
    idle = "Idle", ("kernel/answer.h", "", "/* Idle. */\n")
    bed.series("mine", idle, bed.bug(f"{moment}:{kind}"), idle)

    outcome = bed.invoke("bisect", "--series", "mine", "--suite", "trivial")

    assert (outcome.status, outcome.out) == (0, "2/3 Add a bug\n"), outcome
    assert shows(outcome.err, kind)


@trouble
def test_compare_blames_the_series(bed, moment, kind):
    build_with(bed, f"{moment}:{kind}")

    outcome = bed.invoke("test", "--suite", "trivial", "--compare")

    assert outcome.status == (KINDS[kind][0] if moment == "boot" else 1), outcome
    assert outcome.out.startswith("broken by the series")
