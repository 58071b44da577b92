"""Real warnings, panics and hangs, provoked through LKDTM."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest

PROVOKE = "echo {} >/sys/kernel/debug/provoke-crash/DIRECT"
PANIC = "echo c >/proc/sysrq-trigger"
# Both CPUs spin with interrupts off, so the kernel cannot even complain.
HANG = "for cpu in 1 2; do taskset $cpu sh -c 'sleep 1; {}' & done; wait".format(
    PROVOKE.format("HARDLOCKUP")
)

TESTS = """
def test_before(vm):
    vm.run("touch /used")

def test_culprit(vm, guest):
    {}

def test_after(vm):
    vm.run("test ! -e /used")
"""


def failures(user):
    cases = ElementTree.parse(user.root / "build/results/junit.xml").iter("testcase")
    return {case.get("name"): "".join(case.itertext()) for case in cases}


@pytest.mark.parametrize(
    ("culprit", "status", "evidence"),
    [
        pytest.param(
            f"vm.run({PROVOKE.format('WARNING')!r})",
            1,
            r"WARNING: .* at drivers/misc/lkdtm/bugs.c:\d+",
            id="warn",
        ),
        pytest.param(
            f"vm.run({PROVOKE.format('EXCEPTION')!r}, check=False)",
            1,
            r"(?s)lkdtm_EXCEPTION\S+ \(drivers/misc/lkdtm/bugs.c:\d+\).* \(arch/\S+\.S:\d+\)",
            id="oops",
        ),
        pytest.param(
            f"guest.os.system({PANIC!r})",
            4,
            "crashed: Kernel panic - not syncing: sysrq",
            id="panic",
        ),
        pytest.param(f"vm.run({HANG!r})", 4, r"(?s)hung: no answer for 8 s.*HARDLOCKUP", id="hang"),
    ],
)
def test_trouble_fails_its_test_and_the_next_gets_a_fresh_guest(user, culprit, status, evidence):
    user.write_tests(TESTS.format(culprit))

    user.invoke("test", status=status, hang_timeout=8)

    outcome = failures(user)
    assert (outcome["test_before"], outcome["test_after"]) == ("", "")
    assert re.search(evidence, outcome["test_culprit"])
    assert (user.root / "build/results/console.log").read_bytes().count(b"Linux version") == 2


def test_a_failure_says_how_to_get_it_again_and_can_leave_its_guest_up(user):
    user.write_tests(
        "import pytest\n@pytest.mark.parametrize('word', ['a b', 'c'])\n"
        "def test_it(vm, word): vm.run('touch /clue; false')\n"
    )
    results = user.root / "build/results"

    shown = user.invoke("test", "--exitfirst", status=1).stdout

    user.invoke("run", "rm /clue")
    _, *again = shlex.split(re.search(r"To run it again -+\n(.*)", shown)[1])
    assert "1 failed in" in user.invoke(*again, status=1).stdout
    assert list(failures(user)) == ["test_it[a b]"]
    report = json.loads((results / "reproduce.json").read_text())
    assert report["qemu"][report["qemu"].index("-kernel") + 1] == user.status()["kernel"]
    assert {"gcc", "pahole", "virtme-ng"} <= report["tools"].keys()
    assert "+BPF_CALL_2(bpf_output_data" in (results / "patches.diff").read_text()
    assert "CONFIG_KPROBES=y" in (results / "config").read_text()


def test_xfail_does_not_excuse_a_warning(user):
    command = PROVOKE.format("WARNING")
    user.write_tests(
        f"import pytest\n@pytest.mark.xfail\ndef test_it(vm): vm.run({command!r})\n"
        "def test_other(vm): pass\n"
    )

    assert "1 failed, 1 passed" in user.invoke("test", status=1).stdout


def test_a_test_has_a_deadline(user):
    user.write_tests(
        "import pytest\n@pytest.mark.deadline(2)\ndef test_it(vm): vm.run('sleep 99')\n"
    )

    assert "the test did not end within 2 s" in user.invoke("test", status=4).stdout


def test_a_log_that_cannot_be_read_is_not_a_clean_one(user):
    user.write_tests("def test_it(vm): vm.run('mount --bind /dev/null /dev/kmsg')\n")

    assert "reading the kernel log" in user.invoke("test", status=4, hang_timeout=8).stdout


def test_tests_that_are_left_out_are_counted_and_are_no_success(user):
    user.write_tests(
        "import pytest\n@pytest.mark.without_series('read-sample')\ndef test_it(vm): pass\n"
    )
    assert "1 left out: 1 for a kernel without read-sample" in user.invoke("test", status=1).stdout

    user.write_tests("import pytest\n@pytest.mark.series('read-smaple')\ndef test_it(vm): pass\n")
    assert "unknown series 'read-smaple'" in user.invoke("test", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "evidence"),
    [
        pytest.param([PROVOKE.format("WARNING")], 1, "lkdtm/bugs.c:", id="warn"),
        pytest.param([PANIC], 4, "sysrq_handle_crash", id="panic"),
        pytest.param([HANG], 4, "HARDLOCKUP", id="hang", marks=pytest.mark.long),
        pytest.param(["--timeout", "2", "sleep 99"], 4, "did not end within 2 s", id="timeout"),
    ],
)
def test_trouble_under_run(user, arguments, status, evidence):
    assert evidence in user.invoke("run", *arguments, status=status, hang_timeout=8).stderr
    assert bool(user.vm_processes()) == (status != 4)


def test_a_guest_that_runs_another_kernel_is_refused(other_user):
    selection = other_user.root / "build/selection.json"
    selection.write_text(selection.read_text().replace(other_user.status()["build_id"], "5a" * 20))

    assert "its build ID differs" in other_user.invoke("boot", status=3).stderr
    assert other_user.vm_processes() == []
