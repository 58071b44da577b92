"""What a review does side by side, and the work that it spares itself."""

import json
import os
import re
import subprocess
import threading

import pytest
from reviews import REPORTS, checks, having, only, review

from patchbed import background, cache, process
from patchbed.kbuild.builder import Builder

MAIN = "kernel/main.c"
HARMLESS = "Harmless", (MAIN, "return 0;", "return 0 + 0;")
# Each says that it has begun, and then waits for the other.
WAITING = """
import signal, time
from pathlib import Path
from patchbed import Check, Result, Scope, Stage

class Waiting(Check):
    name, scope, stage = "{name}", Scope.SERIES, Stage.{stage}

    def run(self, submission, context):
        Path("{name}").touch()
        for _ in range(600):
            if Path("{other}").exists():
                {then}
                return Result.passed("they met")
            time.sleep(0.1)
        return Result.failed("it was alone")

CHECK = Waiting()
"""


def meeting(box, *, compiling="pass", testing="pass"):
    box.series("mine", HARMLESS)
    for name, stage, other, then in (
        ("compiling", "VARIANTS", "testing", compiling),
        ("testing", "TESTS", "compiling", testing),
    ):
        box.write(
            f"checks/{name}.py", WAITING.format(name=name, stage=stage, other=other, then=then)
        )
    return only("compiling,testing")


def test_other_configs_are_compiled_while_the_guests_run_and_are_listed_first(box):
    result = review(box, *meeting(box, compiling="time.sleep(0.5)"), status=0)

    found = [(check["name"], check["reason"]) for check in result["checks"]]
    assert found == [("compiling", "they met"), ("testing", "they met")]


def test_the_deadline_ends_both_and_what_was_ended_is_no_result(box):
    tool = 'context.run_in(submission.base, ["sleep", "600"])'
    words = meeting(box, compiling=tool, testing="signal.raise_signal(signal.SIGALRM)")

    outcome = box.invoke("review", *words, "--deadline", "900")

    result = json.loads((box.root / REPORTS / "review.json").read_text())
    found = [(check["status"], check["reason"]) for check in result["checks"]]
    assert (outcome.status, found) == (1, [("not run", "the deadline of 900 s has passed")] * 2)


def test_work_in_the_background_stops_waiting_for_a_lock_when_it_is_cancelled(tmp_path):
    waiting, ended = threading.Event(), []

    def work():
        waiting.set()
        with pytest.raises(KeyboardInterrupt), cache.locked(tmp_path / "source"):
            process.run(["true"])
        ended.append(True)

    with cache.locked(tmp_path / "source"), background.doing(work):
        waiting.wait()

    assert ended == [True]


def test_cancelling_some_work_leaves_the_tools_of_other_work_alone(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    read = []

    with background.doing(lambda: read.append(process.run(["cat", pipe]))) as wait:
        with pipe.open("w") as to_cat:
            with background.doing(lambda: process.run(["sleep", "100"])):
                pass
            to_cat.write("still there")
        wait()

    assert read == ["still there"]


def test_a_tool_starts_while_another_thread_frees_a_lock(tmp_path, monkeypatch):
    locked, starting, freed = (threading.Event() for _ in range(3))
    start = subprocess.Popen

    def work():
        with cache.locked(tmp_path / "source"):
            locked.set()
            starting.wait()
        freed.set()

    def slow_start(command, **options):
        starting.set()
        freed.wait(0.5)
        for descriptor in options.get("pass_fds", ()):
            os.fstat(descriptor)
        return start(command, **options)

    monkeypatch.setattr(subprocess, "Popen", slow_start)
    with background.doing(work):
        locked.wait()
        assert process.run(["echo", "started"]) == "started\n"


@pytest.fixture
def never_waiting(monkeypatch):
    monkeypatch.setattr(cache, "_wait_for", lambda _: pytest.fail("it waits for a lock"))


def test_a_review_neither_waits_for_a_build_nor_touches_its_files(box, never_waiting):
    box.series("mine", HARMLESS)
    box.build()
    [source] = cache.root().glob("sources/*/")
    before = {path: path.stat().st_ctime_ns for path in (source / "linux").rglob("*")}

    with cache.locked(source):
        review(box, *only("checkpatch,build,boot"), status=0)

    assert {path: path.stat().st_ctime_ns for path in before} == before != {}


def test_a_build_does_not_wait_for_a_review(box, never_waiting):
    box.series("mine", HARMLESS)
    box.series("other", ("Other", ("kernel/answer.h", "1", "7")))
    review(box, *only("build"), status=0)
    [lane] = cache.root().glob("sources/*/review/")

    with cache.locked(lane):
        assert box.answer("--series", "other") == 7


@pytest.fixture
def makes(monkeypatch):
    """The object tree of each make of a whole kernel."""
    made, compile = [], Builder.compile

    def noted(builder, kbuild, *arguments, **options):
        made.append(kbuild.name)
        return compile(builder, kbuild, *arguments, **options)

    monkeypatch.setattr(Builder, "compile", noted)
    return made


def test_the_first_review_of_a_base_says_its_cost_and_a_patch_takes_one_make(box, makes):
    box.series("mine", HARMLESS)
    box.series("other", ("Other", (MAIN, "return 0;", "return 0 * 0;")))

    first = box.invoke("review", *only("base,build,boot"))
    makes.clear()
    second = box.invoke("review", "--series", "other", "--checks", "base,build,boot")

    assert (first.status, second.status, len(makes)) == (0, 0, 1)
    assert "objects, which later reviews of it reuse" in first.err
    assert "building the base" not in second.err


def test_the_cost_of_a_later_base_is_that_of_a_first_since_its_seed_starts_empty(box):
    def cost():
        box.commit()
        err = box.invoke("review", "--source", box.linux, "--mail", mail, "--checks", "base").err
        return re.findall(r"building the base: about (\d+) objects", err)

    [mail] = box.series("posted", HARMLESS).iterdir()
    first = cost()
    (box.linux / "NOTES").write_text("No object depends on this.\n")

    assert cost() == first != []


def test_the_base_with_added_options_is_made_from_the_objects_of_the_series(box, makes):
    code = "#ifdef CONFIG_MORE\nint more;\n#endif\n"
    box.release_with({"Kconfig": 'config MORE\n\tbool "More"\n\n', MAIN: code})
    _, bug = box.bug("boot:warn")
    box.series("mine", ("Both", bug, (MAIN, "int more;", "int more = 1;")))

    result = review(box, *only("boot"), "--sandbox", status=1)

    assert (having(result, "failed"), checks(result)["boot"]["status"]) == ([(1, "boot")], "failed")
    assert makes[-2] == makes[-1]
