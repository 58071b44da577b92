"""Cells of tests/host/test_verdict_table.py, on one real kernel that has every kind of trouble."""

import json
import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

KINDS = {  # the exit status, and what the user must be shown
    "warn": (1, r"(?s)buggy: the message.*WARNING: .*kernel/buggy.c:\d+"),
    "oops": (1, r"(?s)NULL pointer dereference.*buggy_trouble"),
    "panic": (4, "Kernel panic - not syncing: buggy: on demand"),
    "hang": (4, "guest hung|did not finish booting|did not end within"),
}
DELAYS = {"during": 0, "between": 2500, "after": 500}  # milliseconds
TESTS = """
import time
import pytest

pytestmark = pytest.mark.series("buggy")

def test_first(vm):
    vm.run({command!r})

def test_on_the_host():
    time.sleep({pause})

def test_second(vm):
    vm.run("true")
"""


@pytest.fixture(scope="module")
def buggy(user):
    shutil.copytree(Path(__file__).with_name("buggy"), user.root / "patches/buggy")
    user.invoke("build", "--series", "buggy", timeout=3600)
    (user.root / "it.c").write_text(
        '#include <patchbed.h>\nSEC("it=sys_sync") int it(void *ctx) { return 0; }\n'
    )
    (user.root / "tests/stress").mkdir()
    shutil.copy(Path(__file__).parents[1] / "stress/conftest.py", user.root / "tests/stress")
    return user


def arrange(user, moment, kind):
    """Write tests that cause the trouble. Return a command that does, and the settings for it."""
    settings = {"hang_timeout": 8}
    if moment == "boot":
        command = "true"
        settings |= {
            "cpus": 3 + list(KINDS).index(kind),
            "boot_timeout": 20 if kind == "hang" else 120,
        }
    else:
        steps = f"echo {DELAYS[moment]} >delay_ms && echo {kind} >provoke"
        command = f"cd /sys/module/buggy/parameters 2>/dev/null || exit 0; {steps}"
        command += " && sleep 0.5" if moment == "during" else ""
    tests = TESTS.format(command=command, pause=3 if moment == "between" else 0)
    user.write_tests(tests)
    (user.root / "tests/stress/test_it.py").write_text(tests)
    return command, settings


@pytest.mark.parametrize(
    ("task", "moment", "kind"),
    [
        ("test", "boot", "warn"),
        ("test", "boot", "hang"),
        ("test", "between", "oops"),
        ("test", "after", "warn"),
        ("test", "after", "panic"),
        ("stress", "during", "oops"),
        ("stress", "between", "panic"),
        ("run", "boot", "oops"),
        ("run", "boot", "panic"),
        ("run", "after", "warn"),
        ("record", "during", "warn"),
        ("record", "after", "hang"),
    ],
)
def test_trouble_gives_its_status(buggy, task, moment, kind):
    command, settings = arrange(buggy, moment, kind)
    arguments = {"run": [command], "record": ["--script", "it.c", "--cmd", command]}.get(task, [])

    outcome = buggy.invoke(task, *arguments, status=KINDS[kind][0], **settings)

    assert re.search(KINDS[kind][1], outcome.stdout + outcome.stderr)


@pytest.mark.parametrize("kind", ["warn", "panic"])
def test_trouble_between_two_runs_fails_the_second(buggy, kind):
    command, _ = arrange(buggy, "between", kind)
    buggy.invoke("run", command, settle_ms=0)
    buggy.wait_for(
        lambda: "---[ end" in (log := buggy.invoke("dmesg").stdout) or "Kernel Off" in log
    )

    assert re.search(KINDS[kind][1], buggy.invoke("run", "true", status=KINDS[kind][0]).stderr)
    buggy.invoke("run", "true")


@pytest.mark.parametrize(("test", "kind"), [("late-oops", "oops"), ("hang", "hang")])
def test_selftests(buggy, test, kind):
    arguments = "selftests", "--collection", "buggy", "--only", test

    outcome = buggy.invoke(*arguments, status=KINDS[kind][0], timeout=900, hang_timeout=8)

    assert re.search(KINDS[kind][1], outcome.stdout + outcome.stderr)


@pytest.mark.parametrize(
    ("moment", "kind", "check"), [("boot", "panic", "boot"), ("after", "warn", "tests")]
)
def test_review_blames_the_series(buggy, moment, kind, check):
    _, settings = arrange(buggy, moment, kind)

    outcome = buggy.invoke(
        "review",
        "--series",
        "buggy",
        "--profile",
        "none",
        "--checks=boot,tests",  # The series' own selftests fail on purpose.
        "--json",
        status=1,
        timeout=1800,
        **settings,
    )

    review = json.loads(outcome.stdout)
    [failed] = [one for one in review["checks"] if one["status"] == "failed"]
    assert (failed["name"], failed["at_fault"]) == (check, "series")
    [on_patch] = [one for one in review["patches"][0]["checks"] if one["status"] == "failed"]
    assert on_patch["name"] == check
    assert "buggy" in on_patch["reason"] + str(on_patch["findings"])


@pytest.mark.parametrize(("moment", "kind"), [("boot", "warn"), ("during", "panic")])
def test_bisect_finds_the_patch(buggy, moment, kind):
    command, settings = arrange(buggy, moment, kind)

    found = buggy.invoke("bisect", "--series", "buggy", "--cmd", command, **settings)

    assert found.stdout.startswith("1/1 buggy: ")
    assert "buggy" in re.search(r"bad: .*", found.stderr)[0]


def test_a_warn_once_fails_every_time_and_can_be_allowed(buggy):
    command, _ = arrange(buggy, "during", "warn")

    buggy.invoke("run", command, status=1)
    allowed = buggy.invoke("run", "--allow-report", "buggy: the message", command)
    buggy.invoke("run", command, status=1)
    buggy.invoke("test", status=1)

    assert "allowed kernel report: WARNING: " in allowed.stderr


def test_a_warning_that_is_kept_from_the_console_still_taints(buggy):
    command, _ = arrange(buggy, "during", "warn")
    loud = "/sys/module/printk/parameters/ignore_loglevel"

    outcome = buggy.invoke(
        "run", f"echo N >{loud}; dmesg -n 1; {command}; echo Y >{loud}", status=1
    )

    assert "taint W" in outcome.stderr
