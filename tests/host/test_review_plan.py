"""review --plan, --checks and --skip."""

import json

import pytest
from reviews import REPORTS, checks, reply, review

from patchbed import cache

RAISE = "Raise the answer", ("kernel/answer.h", "1", "2")
OTHERS = {
    "kernel/Makefile": "obj-y += user.o alone.o\n",
    "kernel/user.c": '#include "answer.h"\nint user = ANSWER;\n',
    "kernel/alone.c": "int alone = 1;\n",
}


def plan(box, *arguments):
    outcome = box.invoke("review", "--plan", "--json", *arguments)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


@pytest.mark.parametrize("imported", [False, True])
def test_a_plan_says_what_would_run_and_why_and_builds_nothing(box, tmp_path, imported):
    files = ("README", "", "Text.\n"), ("scripts/tool.sed", "", "exit;\n")
    folder = box.series("mine", RAISE, ["Describe", *files])
    named = ["--mail", folder.rename(tmp_path / "mail")] if imported else ["--series", "mine"]

    outcome = box.invoke("review", *named, "--plan", "--suite", "smoke", "--skip", "sparse")

    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert outcome.status == 0, outcome.err
    assert lines.count("build each patch must build with no later one") == 2
    assert {"suite smoke", "Skipped: sparse", "Unchecked, having no syntax: README"} < {*lines}
    assert "No check can read scripts/tool.sed, so the review will be incomplete." in lines
    assert "1/2 Raise the answer (objects: not known before a build)" in lines
    assert [*cache.root().rglob("*.o"), *cache.root().rglob("bzImage")] == []
    assert [*box.root.glob("build/**/vm"), *box.root.glob(REPORTS)] == []


def test_a_plan_counts_the_objects_and_its_deadline_grows(box):
    box.release_with(OTHERS)
    alone = "Count alone", ("kernel/alone.c", "1", "2")
    add = "Add", ("kernel/new.c", "", "int new;\n"), ("kernel/Makefile", "user.o", "user.o new.o")
    box.series("mine", RAISE, alone, add)
    box.series("short", RAISE)
    review(box, "--series", "short", "--checks", "base", status=0)

    long, short = plan(box, "--series", "mine"), plan(box, "--series", "short")

    assert {part["number"]: part["objects"] for part in long["parts"]} == {1: 2, 2: 1, 3: 1, 0: 0}
    assert (long["objects"], long["format"], long["verdict"], long["kernel"]) == (4, 1, None, None)
    assert long["deadline"] > short["deadline"]
    assert plan(box, "--series", "short", "--deadline", "77")["deadline"] == 77
    assert (
        "mutation" in plan(box, "--series", "short", "--checks", "mutation")["parts"][-1]["checks"]
    )


def test_checks_are_chosen_by_name_and_every_report_lists_the_others(box):
    box.series("mine", RAISE)

    outcome = box.invoke("review", "--series", "mine", "--checks", "w=1, BUILD", "--checks", "read")

    result = json.loads((box.root / REPORTS / "review.json").read_text())
    assert (outcome.status, result["checks"], result["kernel"]) == (0, [], None)
    assert list(checks(result["patches"][0])) == ["applies", "build", "W=1"]
    assert {"sparse", "boot", "tests"} < {*result["skipped"]}
    names = f"{', '.join(result['skipped'][:-1])} and {result['skipped'][-1]} (skipped)"
    for text in (outcome.out, reply(box), (box.root / REPORTS / "index.html").read_text()):
        assert names in " ".join(text.split())


def test_skipping_any_check_withholds_the_tag(box):
    box.series("mine", ["Describe", ("README", "", "Text.\n")])
    test = "import pytest\n@pytest.mark.series('mine')\ndef test_it(vm): vm.run('true')\n"
    box.write("tests/guest/test_it.py", test)

    assert review(box, status=0)["tested"]
    assert "Tested-by" in reply(box)
    result = review(box, "--series", "mine", "--skip", "Sign_Off", status=0)
    assert (result["tested"], result["skipped"]) == (False, ["sign-off"])
    assert "Tested-by" not in reply(box)


def test_without_the_check_build_the_first_that_needs_a_build_shows_its_error(box):
    box.series("mine", ["Break", ("kernel/main.c", "return 0;", "return LATE;")])

    result = review(box, "--series", "mine", "--checks", "W=1,sparse", status=1)

    found = checks(result["patches"][0])
    assert (result["verdict"], found["sparse"]["blocked_by"]) == ("incomplete", "1/1")
    assert "LATE" in found["W=1"]["findings"][0]["text"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--checks build,sprase", "unknown check 'sprase'. Nearest: sparse"),
        ("--skip nothing-like-it", "unknown check 'nothing-like-it'"),
        ("--skip applies", "cannot be skipped"),
        ("--suite nope", "unknown suite 'nope'"),
        ("--deadline soon", "--deadline must be a whole number"),
        ("--copy tasks.py", "bring files for --cmd"),
        ("--cmd true --copy absent", "there is no file absent"),
    ],
)
def test_bad_flags_leave_no_report(box, words, cause):
    assert cause in box.refuses("review", "--series", "mine", *words.split())
    assert not (box.root / REPORTS).exists()
