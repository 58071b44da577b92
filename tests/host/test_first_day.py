"""The command as a newcomer meets it: help, mistakes, settings and progress."""

import io
import os
import pty
import re
import threading

import pytest

from patchbed import cache, gate, settings
from patchbed.kbuild import counting
from patchbed.tasks import collection, durations, output, usage
from patchbed.workspace import SHIPPED


@pytest.mark.parametrize("words", [[], ["help"], ["--help"]])
def test_help_shows_our_tasks_in_groups_and_none_of_invokes_flags(box, words):
    shown = box.patchbed(*words).out

    assert shown.index("Examples:") < shown.index("Build and run:") < shown.index("Review patches:")
    assert "sudo" not in shown and "Others:" not in shown


@pytest.mark.parametrize("words", [["help", "run"], ["--help", "run"]])
def test_a_tasks_help_shows_which_flags_take_a_value(box, words):
    shown = box.patchbed(*words).out

    assert "run [--FLAG]... COMMAND" in shown
    assert re.search(r"--copy VALUE .*--compare  ", shown, re.DOTALL)


def test_every_example_can_be_parsed(box):
    tasks = collection(box.root).tasks
    for words in map(str.split, usage.EXAMPLES):
        flags = {
            f"--{flag.names[0]}" for w in words if w in tasks for flag in tasks[w].get_arguments()
        }
        assert {word for word in words if word.startswith("--")} <= flags


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("biuld", "Did you mean build?"),
        ("build --sereis x", "Did you mean --series?"),
        ("build --sereis=x", "Did you mean --series?"),
        ("test --base 6.1", "Give it to build"),
        ("--mail x review", "must come after its task"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(box, words, advice):
    outcome = box.patchbed(*words.split())

    assert (outcome.status, advice in outcome.err) == (1, True)


def test_check_is_offered_only_in_our_own_checkout(box):
    assert "check" not in collection(box.root).tasks
    assert "check" in collection(SHIPPED).tasks


@pytest.mark.parametrize("value", ["4G", "4 GiB", "4096M", "4096", 4096])
def test_a_setting_takes_what_its_flag_takes(box, monkeypatch, value):
    assert settings.parse(settings.VmSettings, {"memory": value, "cpus": "4"}).memory == 4096
    box.write("invoke.yaml", f"vm:\n  memory: {value}\nbuild:\n  cache_limit: 1T\n")
    assert box.invoke("status").status == 0
    box.write("invoke.yaml", "")
    monkeypatch.setenv("INVOKE_VM_MEMORY", str(value))
    assert box.invoke("status").status == 0


@pytest.fixture
def hurried(box, monkeypatch):
    for name, value in (("UNTIL_SLOW", 0), ("BETWEEN_LINES", (0, 0)), ("BETWEEN_LOOKS", 0.001)):
        monkeypatch.setattr(output, f"SECONDS_{name}", value)


def test_a_step_says_how_far_it_is_and_how_long_is_left(box):
    step = output.Step("compiling", began=0, done=400, expected=1600, unit="files")
    assert step.status(120) == (0.25, "400 of about 1600 files, about 6 min left")
    step.done = 10  # too few to tell the time from
    assert step.status(120)[1] == "10 of about 1600 files"
    step.done = 1700
    assert step.status(120) == (None, "1700 files so far")

    step = output.Step("downloading", began=0, done=50, expected=150, unit="MiB")
    assert step.status(10)[1] == "50 of 150 MiB, about 20 s left"

    step = output.Step("reading /one/tree", began=0)
    assert step.status(20) == (None, "20 s so far")
    durations.remember("reading /another/tree", 80)
    assert step.status(20) == (0.25, "20 s so far, about 60 s left")


@pytest.mark.parametrize("often_quick", [False, True])
def test_a_long_step_keeps_saying_so_in_plain_lines(hurried, monkeypatch, often_quick):
    lines, reminded = [], threading.Event()
    monkeypatch.setattr(
        output, "say", lambda text: (lines.append(text), lines[1:] and reminded.set())
    )

    with output.ShownProgress().step("reading", often_quick=often_quick):
        assert reminded.wait(60)

    assert (lines[0] == "reading") != often_quick
    assert re.fullmatch(r"reading: \d+ s so far", lines[1])


def test_a_terminal_gets_a_bar(hurried, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with io.TextIOWrapper(io.FileIO(terminal, "w"), "utf-8", write_through=True) as stream:
        monkeypatch.setattr("sys.stderr", stream)
        shown, progress = b"", output.ShownProgress()
        with progress.step("compiling"):
            progress.count(1, 4)
            while b"left" not in shown:
                shown += os.read(screen, 4096)
    os.close(screen)

    assert "\N{BOX DRAWINGS HEAVY HORIZONTAL}".encode() in shown and b"1 of about 4 files" in shown


def test_a_wait_for_a_lock_names_its_holder(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["patchbed", "review", "--mail", "a b"])
    lines, told = [], threading.Event()
    monkeypatch.setattr(output, "say", lambda text: (lines.append(text), told.set()))

    def wait():
        with cache.locked(tmp_path / "tree", output.ShownProgress()):
            pass

    holder = os.getpid()
    with cache.locked(tmp_path / "tree"):
        monkeypatch.setattr(os, "getpid", lambda: holder + 1)  # No process tells of its own.
        (waiter := threading.Thread(target=wait)).start()
        assert told.wait(60)
    waiter.join()

    assert re.match(rf"waiting for process {holder} \(\w+ review --mail 'a b'\)", lines[0])


def test_the_files_that_are_left_are_the_stale_ones_and_at_first_those_of_the_config(tmp_path):
    objects = gate.Directory(tmp_path / ".obj")
    (tmp_path / ".obj").mkdir()
    for name in "ab":
        objects.write(f".{name}.o.cmd", f"source_{name}.o := ../{name}.c\n")
        objects.write(f"{name}.o", "")
        (tmp_path / f"{name}.c").touch()
    os.utime(tmp_path / "a.c", (0, 0))
    os.utime(tmp_path / "b.c", (2**31, 2**31))
    objects.write(".config", "".join(f"CONFIG_{n}=y\n" for n in range(10)))

    assert counting.left(tmp_path, objects) == 1 + 20 - 2
    objects.write("System.map", "")
    assert counting.left(tmp_path, objects) == 1
