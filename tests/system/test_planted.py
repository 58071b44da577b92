"""review on the real kernel, of a series with a fault planted for each check."""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

TESTS = """
import pytest

pytestmark = pytest.mark.series("planted")
LEVEL = "/sys/module/planted/parameters/level"

def test_level(vm):
    assert vm.run(f"echo 3 >{LEVEL} && cat {LEVEL}").stdout == "3\\n"

def test_idle(vm):
    vm.run("true")

@pytest.mark.guard
def test_guard(vm):
    vm.run("test -d /sys/module")
"""


@pytest.fixture(scope="module")
def review(user):
    shutil.copytree(Path(__file__).with_name("planted"), user.root / "patches/planted")
    user.write_tests(TESTS)
    outcome = user.invoke(
        "review", "--series", "planted", "--profile", "none", "--json", status=1, timeout=1800
    )
    return json.loads(outcome.stdout)


def findings(review, name, status):
    """By the number of each patch on which the check ended so."""
    return {
        patch["number"]: [(found["file"], found["line"]) for found in check["findings"]]
        for patch in review["patches"]
        for check in patch["checks"]
        if (check["name"], check["status"]) == (name, status)
    }


def test_each_fault_is_on_its_patch(review):
    assert findings(review, "build", "failed") == {1: [("kernel/planted.c", 12)]}
    assert findings(review, "W=1", "warned") == {2: [("kernel/planted.c", 11)]}
    assert list(findings(review, "bpf headers", "failed")) == [3]
    assert findings(review, "coverage", "warned") == {3: [("kernel/planted.c", 15)]}


def test_the_trees_own_checkers_ran(review):
    assert list(findings(review, "sparse", "passed")) == [2, 3]
    assert list(findings(review, "checkpatch", "passed")) == [2, 3]
    assert findings(review, "checkpatch", "warned") == {1: [("kernel/planted.c", 0)]}
    assert list(findings(review, "bpf docs", "passed")) == [3]


def test_a_test_that_passes_without_the_series_proves_nothing_unless_it_guards(review):
    [check] = [check for check in review["checks"] if check["name"] == "tests"]

    assert [test["before"] for test in review["tests"]] == ["failed", "passed", "passed"]
    assert (check["status"], len(check["findings"])) == ("warned", 1)
    assert "test_idle passes without the series too" in check["findings"][0]["text"]


def test_a_failed_review_offers_no_tag_and_leaves_no_guest(review, user):
    assert "Tested-by" not in (user.root / "build/results/review/reply.txt").read_text()
    assert user.vm_processes() == []
