"""The real tree's selftests, and a collection of tests that misbehave."""

import json
import shutil
from pathlib import Path

import pytest


def test_the_series_own_selftests_pass(user):
    wanted = "output_data,output_sample,#1 perf_read_sample:FAIL"

    report = json.loads(user.invoke("selftests", "--only", wanted, "--json", timeout=900).stdout)

    assert {test["name"]: test["outcome"] for test in report["tests"]} == dict.fromkeys(
        ["output_data", "output_sample", "perf_read_sample"], "passed"
    )


@pytest.mark.long
def test_skips_without_a_name_do_not_fail_a_kselftest(user):
    command = "selftests", "--collection", "timers", "--only", "nanosleep", "--json"

    counts = json.loads(user.invoke(*command, timeout=900).stdout)["counts"]

    assert (counts["passed"] >= 3, counts["skipped"] >= 5, counts["failed"]) == (True, True, 0)


@pytest.mark.long
def test_the_default_kernel_has_the_types_of_bpf_testmod(user):
    assert "1 passed" in user.invoke("selftests", "--only", "cb_refs", timeout=900).stderr


def test_an_unknown_name_gets_the_nearest(user):
    assert "Nearest: ringbuf" in user.invoke("selftests", "--only", "rinbguf", status=2).stderr


@pytest.fixture
def rough(other_user):
    shutil.copytree(Path(__file__).with_name("rough"), other_user.root / "patches/rough")
    other_user.invoke("build", "--series", "rough", timeout=3600)
    return other_user


@pytest.mark.long
def test_a_run_outlives_a_hang_a_panic_and_an_interruption(rough):
    command = "selftests", "--collection", "rough"
    with rough.start(*command) as interrupted:
        verdict, log = interrupted.stdout.readline(), interrupted.stdout.readline()
        interrupted.terminate()
        _, errors = interrupted.communicate(timeout=60)
    assert "hangs: it did not end within its timeout of 10 s" in verdict
    assert interrupted.returncode == 130, errors

    resumed = rough.invoke(*command, "--resume", "--json", status=4)

    tests = json.loads(resumed.stdout)["tests"]
    assert [(test["name"], test["outcome"]) for test in tests] == [
        ("hangs", "hung"),
        ("panics", "crashed"),
        ("reads", "passed"),
    ]
    assert tests[0]["log"].split() == log.split()[1:]  # A second run would have another UUID.


@pytest.mark.long
def test_the_net_collection_builds_and_its_guest_has_what_it_calls(other_user):
    other_user.invoke("build", "--base", "7.3", timeout=3600)
    command = "selftests", "--collection", "net", "--no-build", "--only", "reuseport_bpf"

    result = other_user.invoke(*command, status=1, timeout=1800)

    assert "reuseport_bpf may need CONFIG_IPV6=y" in result.stderr
    report = (other_user.root / "build/results/selftests/reproduce.json").read_text()
    assert {"jq", "socat", "tcpdump"} <= {*json.loads(report)["guest"]["packages"]}


@pytest.mark.long
def test_the_mm_collection_has_all_its_programs_and_may_give_its_plan_last(other_user):
    pagemap = "--config", "CONFIG_PROC_PAGE_MONITOR=y"
    other_user.invoke("build", "--base", "7.3", *pagemap, timeout=3600)
    only = "ksft_hugevm.sh,ksft_madv_populate.sh"
    command = "selftests", "--collection", "mm", "--no-build", "--only", only, "--json"

    tests = json.loads(other_user.invoke(*command, timeout=1800).stdout)["tests"]

    assert [{one["name"].split("/")[1] for one in test["subtests"]} for test in tests] == [
        {"va_high_addr_switch.sh"},
        {"madv_populate"},
    ]
