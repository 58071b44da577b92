"""`watch` as a process of its own, with tasks that boot nothing."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from patchbed import python
from patchbed.source import saves
from patchbed.workflows import standby

# With the file "hold" beside the source, a build says so and then waits for it to go.
HOLDING = """
$(shell cd {folder}; while [ -e hold ]; do touch held; sleep 0.05; done)
"""


class Watch:
    def __init__(self, child, folder):
        self.child, self.folder = child, folder

    def verdict(self):
        lines = []
        while "Waiting for a save" not in (line := self.child.stdout.readline()):
            assert line, lines
            lines.append(line)
        return "".join([*lines, line])

    def save(self, name, text):
        (self.folder / "linux" / name).write_text(text)

    def hold_a_build(self):
        (self.folder / "hold").touch()
        self.save("kernel/answer.h", "#define ANSWER 5\n")
        while not (self.folder / "held").exists():
            assert self.child.poll() is None
            time.sleep(0.02)


@pytest.fixture
def watch(box, tmp_path):
    with (box.linux / "kernel/Makefile").open("a") as makefile:
        makefile.write(HOLDING.format(folder=tmp_path))
    box.build("--source", box.linux)
    command = ["timeout", "200", *python.module("patchbed"), "watch", "--do", "status"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        running = Watch(child, tmp_path)
        assert "status 0" in running.verdict()
        yield running
        child.terminate()
        child.communicate()


def test_a_newer_save_cancels_the_build_and_the_verdict_is_its_own(watch):
    watch.hold_a_build()

    watch.save("kernel/answer.h", "#error the newer save\n")
    assert any("interrupted" in line for line in watch.child.stdout)
    (watch.folder / "hold").unlink()

    assert "#error the newer save" in watch.verdict()


def test_a_file_that_a_round_may_have_written_waits_for_its_end(watch):
    watch.hold_a_build()

    watch.save("perf.data", "fetched")
    time.sleep(0.5)
    (watch.folder / "hold").unlink()

    assert "interrupted" not in watch.verdict()
    assert "perf.data has changed" in watch.verdict()


def test_settings_are_read_after_the_save_and_not_when_the_process_is_started(box, watch):
    time.sleep(2)
    box.write("invoke.yaml", "build:\n  jbos: 1\n")
    watch.save("kernel/answer.h", "#define ANSWER 5\n")

    assert "jbos" in watch.verdict()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_process_that_stands_by_ends_with_watch(watch, number):
    time.sleep(0.5)
    [pid] = Path(f"/proc/{watch.child.pid}/task/{watch.child.pid}/children").read_text().split()

    os.kill(int(pid), number)

    rest, _ = watch.child.communicate(timeout=60)  # The pipe is open until both have ended.
    assert rest == ("patchbed: interrupted\n" if number == signal.SIGTERM else "")


def test_a_command_that_is_never_wanted_does_nothing(box):
    with standby.prepared(["build"]) as command:
        pass

    assert (command.child.returncode, (box.root / "build").exists()) == (0, False)


@pytest.mark.parametrize(
    ("first", "seen", "builds"),
    [
        ("#define ANSWER 1\n", ["answer.h", "main.c", "4913"], 1),
        ("#define ANSWER 1\n", ["main.c"], 2),
        ("#error until it is saved again\n", ["main.c"], 2),
    ],
)
def test_a_save_that_was_not_seen_is_built_all_the_same(box, first, seen, builds):
    (header := box.linux / "kernel/answer.h").write_text(first)
    box.invoke("build", "--source", box.linux)
    header.write_text("#define ANSWER 5\n")
    with (box.linux / "kernel/main.c").open("a") as file:
        file.write("/* An edit. */\n")
    saves.announced.append(saves.Saves([box.linux / "kernel" / name for name in seen]))

    outcome = box.invoke("build", "--source", box.linux, "status", "--json")

    assert outcome.err.count("building the kernel") == builds
    assert subprocess.run(json.loads(outcome.out)["kernel"]).returncode == 5
