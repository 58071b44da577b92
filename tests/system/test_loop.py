"""`watch`, and tests spread over several guests."""

import signal
import subprocess

import pytest

SPREAD = """
import time
from pathlib import Path

import pytest

@pytest.mark.parametrize("number", range(4))
def test_meet(vm, number):
    boot = vm.run("cat /proc/sys/kernel/random/boot_id").stdout.strip()
    Path("met", boot).touch()
    while len(list(Path("met").iterdir())) < 2:
        vm.run("sleep 0.2")

@pytest.mark.arch("arm64")
def test_elsewhere(vm):
    assert vm.run("uname -m").stdout == "aarch64\\n"
"""
EXCUSED = """
import pytest

@pytest.mark.xfail
def test_warns(vm):
    vm.run("echo WARNING >/sys/kernel/debug/provoke-crash/DIRECT")

def test_fine(vm):
    vm.run("true")
"""
MISMARKED = """
import pytest

@pytest.mark.series("output-dada")
def test_it(vm):
    vm.run("true")
"""
TWO = """
def test_first(vm):
    assert vm.run("echo 1").stdout == "1\\n"

def test_second(vm):
    assert vm.run("echo 2").stdout == "{}\\n"
"""


@pytest.mark.long
def test_each_worker_has_a_guest_and_only_the_workspaces_own_stays(user):
    user.write_tests(SPREAD)
    (user.root / "met").mkdir()

    outcome = user.invoke("test", guests=2)

    assert "4 passed" in outcome.stderr
    assert "1 left out" in outcome.stdout
    assert len(list((user.root / "met").iterdir())) == 2
    assert (user.root / "build/results/guest-2/console.log").exists()
    user.invoke("stop")
    assert user.vm_processes() == []


@pytest.mark.parametrize(
    ("tests", "status", "evidence"),
    [(EXCUSED, 1, "1 failed, 1 passed"), (MISMARKED, 2, "output-data")],
)
def test_what_a_worker_learns_reaches_the_verdict(user, tests, status, evidence):
    user.write_tests(tests)

    outcome = user.invoke("test", guests=2, status=status)

    assert evidence in outcome.stdout + outcome.stderr


def test_watch_runs_again_on_a_save_with_the_last_failure_first(user):
    def verdict():
        lines = []
        while "Waiting for a save" not in (line := watch.stdout.readline()):
            assert line, lines
            lines.append(line)
        return "".join([*lines, line])

    user.write_tests(TWO.format("wrong"))
    with user.start("watch", stderr=subprocess.STDOUT) as watch:
        try:
            assert "ended with status 1" in verdict()
            user.write_tests(TWO.format(2))
            assert "ended with status 0" in verdict()
        finally:
            watch.send_signal(signal.SIGINT)
            watch.communicate()

    junit = (user.root / "build/results/junit.xml").read_text()
    assert junit.index("test_second") < junit.index("test_first")
    assert (watch.returncode, user.vm_processes()) == (130, [])
