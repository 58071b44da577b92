"""The runner and the judge, on the fake guest: history, taint, allowed reports and sharing."""

import contextlib
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import fake_guest
import pytest
from verdicts import build_with

from patchbed.guest import host, rootfs
from patchbed.guest.machine import Machine

STATE = '"$GUEST/state"'  # a file in the guest, which a fresh one lacks


@pytest.fixture
def up(bed):
    build_with(bed)
    return bed


def write_tests(box, text):
    box.write("tests/guest/test_it.py", f"import pytest\n{text}")


def junit(box):
    """Each test's outcome, as the tag that says what went wrong."""
    cases = ElementTree.parse(box.root / "build/results/junit.xml").iter("testcase")
    tags = ("failure", "error", "skipped")
    return {c.get("name"): next((e.tag for e in c if e.tag in tags), "passed") for c in cases}


def machine(box):
    return Machine(box.root / "build/vm")


def test_run_passes_on_its_status_unless_the_kernel_has_worse_news(up):
    assert up.invoke("run", "echo hello; exit 125").out == "hello\n"
    assert up.invoke("run", "exit 125").status == 125
    assert up.invoke("run", "provoke warn; exit 125").status == 1


def test_a_taint_fails_the_run_without_any_report(up):
    outcome = up.invoke("run", "provoke hidden")

    assert (outcome.status, "taint W" in outcome.err) == (1, True)
    assert up.invoke("run", "provoke hidden").status == 1


def test_harmless_taints_are_no_trouble(up):
    out_of_tree, unsigned, livepatch, test = (1 << bit for bit in (12, 13, 15, 18))

    assert (
        up.invoke(
            "run", f'echo {out_of_tree | unsigned | livepatch | test} >"$GUEST/tainted"'
        ).status
        == 0
    )


def test_runs_share_a_guest_until_it_has_trouble(up):
    up.invoke("run", f"touch {STATE}")
    assert up.invoke("run", f"test -e {STATE}").status == 0

    assert [up.invoke("run", "provoke once").status for _ in range(2)] == [1, 1]
    assert up.invoke("run", f"test ! -e {STATE}").status == 0


@pytest.mark.parametrize("task", ["run true", "boot", "stop"])
def test_trouble_between_commands_fails_the_next_one_only(up, task):
    up.invoke("run", "provoke warn between")

    assert [up.invoke(*task.split()).status for _ in range(2)] == [1, 0]


def test_a_report_at_boot_fails_every_run(bed):
    build_with(bed, "boot:warn")

    assert [bed.invoke(*task.split()).status for task in ("boot", "run true", "run true")] == [
        1
    ] * 3


@pytest.mark.parametrize(
    "left", [f"touch {STATE}", "provoke warn between", "provoke panic between"]
)
def test_a_suite_starts_afresh_whatever_a_run_has_left(up, left):
    write_tests(up, f"def test_it(vm): vm.run('test ! -e {STATE} && touch {STATE}')")
    up.invoke("run", left)

    assert [up.invoke("test").status for _ in range(2)] == [0, 0]


def test_a_guest_that_has_only_booted_is_fresh(up):
    up.invoke("boot")
    booted = machine(up).state()

    assert up.invoke("test").status == 0
    assert machine(up).state() == booted


def test_tests_share_a_guest_until_there_is_trouble(up):
    write_tests(
        up,
        f"""
def test_first(vm): vm.run('touch {STATE}')
def test_warns(vm): vm.run('test -e {STATE} && provoke once')
def test_afresh(vm): vm.run('test ! -e {STATE}')
@pytest.mark.xfail
def test_not_excused(vm): vm.run('provoke once; false')
def test_skipping_is_no_excuse(vm): vm.run('provoke once'); pytest.skip()
""",
    )

    assert up.invoke("test").status == 1
    assert list(junit(up).values()) == ["passed", "failure", "passed", "failure", "failure"]


def test_a_report_that_floods_the_log_is_printed_once_with_its_count(up):
    done = up.invoke("run", "provoke warn; provoke warn; provoke other; provoke warn")

    assert done.status == 1
    assert re.findall(r"RIP: 0010:(\w+)", done.err) == ["lkdtm_WARNING", "another_function"]
    assert "(That report came 3 times.)" in done.err


def test_exitfirst_leaves_the_troubled_guest_up(up):
    write_tests(up, "def test_it(vm): vm.run('provoke warn')\ndef test_next(vm): pass")

    assert up.invoke("test", "--exitfirst").status == 1
    assert junit(up) == {"test_it": "failure"}
    assert machine(up).running()
    assert "lkdtm_WARNING" in up.invoke("dmesg").out


@pytest.mark.parametrize(
    ("text", "arguments", "status", "words"),
    [
        ("def test_it(vm): pass", "", 0, "1 passed, and the kernel log is clean"),
        ("def test_it(vm): assert False", "", 1, "1 failed"),
        ("def test_it(vm): pytest.skip()", "", 1, "no test passed"),
        ("def test_it(): pass", "", 1, "no test passed in the guest"),
        ("def test_it(): pass\ndef test_other(vm): pytest.skip()", "", 1, "passed in the guest"),
        ("def test_it(vm): pass", "-k other", 1, "no test ran"),
        ("def test_it(vm): pass", "--collect-only", 1, "no test ran"),
        ("def test_it(vm): pass", "--setup-only", 1, "no test"),
        ("def test_it(vm): pass", "--no-such-flag", 2, "could not start"),
        ("import absent", "", 1, "could not load tests/guest/test_it.py"),
        ("def test_it(vm): pass\ndef test_quits(): pytest.exit('', 0)", "", 1, "stopped before"),
        ("def test_it(vm): pass\ndef test_dies(): __import__('os')._exit(0)", "", 1, "no test ran"),
        ("@pytest.mark.allow_report('(')\ndef test_it(vm): pass", "", 2, "regular expression"),
    ],
)
def test_only_a_pass_in_the_guest_is_a_success(up, text, arguments, status, words):
    write_tests(up, text)

    outcome = up.invoke("test", f"--pytest-args={arguments} ")

    assert (outcome.status, words in outcome.err) == (status, True), outcome


@pytest.mark.parametrize(("kind", "status"), [("warn", 1), ("panic", 4)])
def test_the_boot_counts_even_if_no_test_asks_for_the_guest(bed, kind, status):
    build_with(bed, f"boot:{kind}")
    write_tests(bed, "def test_it(): pass")

    assert bed.invoke("test").status == status
    assert junit(bed)["boot"] != "passed"


@pytest.mark.parametrize(("moment", "case"), [("boot", "boot"), ("after", "after the last test")])
def test_plain_pytest_has_the_same_judge(bed, moment, case):
    build_with(bed, f"{moment}:warn")

    command = [sys.executable, "-m", "pytest", "tests/guest", "--junitxml=build/results/junit.xml"]
    result = subprocess.run(command, capture_output=True, text=True)

    assert (result.returncode, "lkdtm_WARNING" in result.stdout) == (1, True)
    assert junit(bed) == {"test_first": "passed", "test_second": "passed", case: "failure"}


@pytest.mark.parametrize("task", ["test", "stress", "selftests --collection demo", "run workload"])
def test_a_known_report_can_be_allowed_with_its_taint(bed, task):
    build_with(bed, "during:warn")

    outcome = bed.invoke(*task.split(), "--allow-report", r"lkdtm_WARN\w+")

    assert outcome.status == 0, outcome
    assert "allowed kernel report: WARNING: " in outcome.err


@pytest.mark.parametrize(("other", "status"), [("other", 1), ("oops", 1), ("panic", 4)])
def test_an_allowed_report_excuses_no_other(up, other, status):
    up.write("invoke.yaml", "vm:\n  allow_report: [lkdtm_WARNING, Kernel panic]\n")

    assert up.invoke("run", "provoke warn").status == 0
    assert up.invoke("run", f"provoke warn; provoke {other}").status == status


def test_a_report_allowed_once_is_not_spent_for_those_that_do_not_allow_it(up):
    assert up.invoke("run", "--allow-report", "lkdtm", "provoke once").status == 0
    assert up.invoke("run", "provoke once").status == 1

    marked = "@pytest.mark.allow_report('lkdtm')\ndef test_known(vm): vm.run('provoke once')\n"
    write_tests(up, f"{marked}def test_unknown(vm): vm.run('provoke once')")
    up.invoke("test")
    assert junit(up) == {"test_known": "passed", "test_unknown": "failure"}


@pytest.mark.parametrize("pattern", ["(", "x|", ".*"])
def test_a_pattern_must_name_something(up, pattern):
    assert "allow-report" in up.refuses("run", "--allow-report", pattern, "true")


def settings_seen(box, *before):
    write_tests(box, "def test_it(vm): print('network:', vm.settings.network)")
    return "network: True" in box.invoke(*before, "test", "--pytest-args=-s").out


def test_the_last_boots_flags_outlast_its_guest_but_not_stop(up):
    up.invoke("boot", "--network", "run", "provoke panic")

    assert settings_seen(up)
    assert not settings_seen(up, "stop")


def test_boots_flags_do_not_pass_to_an_imported_series(up):
    up.series("theirs", up.bug())
    up.write("patches/theirs/series.toml", "imported = true")

    assert not settings_seen(up, "boot", "--network", "build", "--series", "theirs")


def test_a_flag_turns_off_the_network_of_the_settings(up):
    up.write("invoke.yaml", "vm:\n  network: true\n")

    assert settings_seen(up)
    assert not settings_seen(up, "boot", "--no-network")


def test_a_reviews_guests_get_no_network_and_no_file_of_the_hosts(bed, tmp_path):
    bed.series("mine", bed.bug())
    opened = {"network": True, "share": str(tmp_path), "share_rw": str(tmp_path), "qemu_args": "-S"}
    opened |= dict.fromkeys(["disk", "disk_rw"], "script.c")
    bed.write("invoke.yaml", json.dumps({"vm": opened}))
    closed = f"not any(getattr(vm.settings, name) for name in {list(opened)})"
    write_tests(bed, f"@pytest.mark.series('mine')\ndef test_it(vm): assert {closed}")

    review = json.loads(bed.invoke("review", "--series", "mine", "--checks", "tests", "--json").out)

    assert [(test["before"], test["after"]) for test in review["tests"]] == [("passed", "passed")]


@pytest.mark.parametrize("rebuilt", ["root image", "kernel"])
def test_a_guest_is_tied_to_what_it_booted_from(up, rebuilt):
    up.invoke("run", f"touch {STATE}")
    file = rootfs.image(None) if rebuilt == "root image" else machine(up).state().kernel

    subprocess.run(["touch", "--date=yesterday", file], check=True)

    assert up.invoke("run", f"test ! -e {STATE}").status == 0


def test_a_guest_in_use_is_not_replaced(up):
    up.invoke("run", "true")
    state = machine(up).state()

    with machine(up).claim():
        outcome = up.invoke("test")

    assert (outcome.status, machine(up).state()) == (0, state)
    assert not Machine(up.root / "build/guest-2/vm").running()


@pytest.mark.parametrize("shared", [False, True])
def test_ctrl_c_stops_the_guest_unless_another_command_uses_it(up, monkeypatch, shared):
    def interrupt(*_):
        raise KeyboardInterrupt

    up.invoke("boot")
    monkeypatch.setattr("patchbed.suites.command.Command.run", interrupt)

    with machine(up).claim() if shared else contextlib.nullcontext():
        assert up.invoke("run", "true").status == 130

    assert machine(up).running() == shared


@pytest.mark.parametrize(
    ("bug", "status", "accel", "kvm_works"),
    [
        ("boot:panic", 4, "kvm", None),
        ("boot:hang", 4, "kvm", None),
        ("kvm:broken", 0, "tcg", False),
    ],
)
def test_only_a_silent_kvm_is_blamed(bed, monkeypatch, bug, status, accel, kvm_works):
    monkeypatch.setenv("INVOKE_VM_ACCEL", "auto")
    monkeypatch.setattr(host, "why_no_kvm", lambda *_: None)
    build_with(bed, bug)

    assert bed.invoke("boot").status == status
    assert (machine(bed).last_state().accel, host.Facts.read().kvm_runs_guests) == (
        accel,
        kvm_works,
    )


def test_resuming_forgets_no_late_report(bed):
    build_with(bed, "after:warn")
    command = "selftests", "--collection", "demo", "--json"
    assert bed.invoke(*command).status == 1

    resumed = bed.invoke(*command, "--resume")

    assert (resumed.status, json.loads(resumed.out)["counts"]["failed"]) == (1, 1)


def test_several_guests_share_the_tests_and_only_the_first_stays(bed):
    build_with(bed, "during:warn")

    outcome = bed.invoke("selftests", "--collection", "demo", "--guests", "2", "--json")

    tests = json.loads(outcome.out)["tests"]
    assert [(test["name"], test["outcome"]) for test in tests] == [
        ("first", "failed"),
        ("second", "passed"),
    ]
    assert not Machine(bed.root / "build/guest-2/vm").running()


def test_a_report_that_is_under_way_is_read_whole(up):
    command = "provoke first_half; provoke second_half at_once"

    assert up.invoke("run", "--allow-report", "(?s)the message.*lkdtm", command).status == 0
    assert "the message" in up.invoke("run", command).err


def happen_while_idle(box, kind):
    (box.root / "build/vm/fake/pending").write_text(f"idle:{kind}\n")
    fake_guest.LocalConnection(machine(box), 0, None).happen("idle")


@pytest.mark.parametrize(("kind", "status"), [("warn", 1), ("panic", 4), ("hang", 4)])
def test_trouble_in_a_guest_that_has_only_booted_is_the_boots(up, kind, status):
    up.invoke("boot")
    happen_while_idle(up, kind)

    assert [up.invoke("test").status for _ in range(2)] == [status, 0]


def test_shell_does_not_boot_over_a_crash_that_nobody_has_seen(up):
    up.invoke("run", "provoke panic between")

    outcome = up.invoke("shell")

    assert (outcome.status, "Kernel panic" in outcome.err) == (4, True)


def test_shell_leaves_alone_a_guest_of_another_kernel_that_is_in_use(up):
    up.invoke("boot", "build", "--series", "none")

    with machine(up).claim():
        assert up.invoke("shell").status == 3

    assert machine(up).running()


def test_taint_flags_that_cannot_be_read_are_not_clean(up):
    assert up.invoke("run", 'rm "$GUEST/tainted"').status == 1


def test_a_taint_that_was_allowed_once_is_not_spent(up):
    assert up.invoke("run", "--allow-report", "taint W", "provoke hidden").status == 0
    assert up.invoke("run", "provoke hidden").status == 1


def test_no_network_holds_for_an_imported_series_too(up):
    up.write("invoke.yaml", "vm:\n  network: true\n")
    up.series("theirs", up.bug())
    up.write("patches/theirs/series.toml", "imported = true")

    assert not settings_seen(up, "boot", "--no-network", "build", "--series", "theirs")
