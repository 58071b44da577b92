"""One review of a sound series to its end, on top of the default kernel, with --mutate."""

import json
import shutil
from pathlib import Path

import pytest

FILE = "kernel/ksysfs.c"
# It runs the refusal of an odd length, but does not look at what comes of it.
TEST = """
import pytest

@pytest.mark.series("even")
def test_even(vm):
    vm.run("printf abc >/sys/kernel/even; printf ab >/sys/kernel/even")
"""


@pytest.fixture(scope="module")
def review(user):
    shutil.copytree(Path(__file__).with_name("even"), user.root / "patches/even")
    user.write_tests(TEST)
    arguments = "--series", "even", "--profile", "none", "--mutate", "--json"
    outcome = user.invoke("review", *arguments, timeout=1800)
    return json.loads(outcome.stdout)


def checks(part):
    return {check["name"]: check for check in part["checks"]}


def lines_of(review, findings):
    """Return the text of the added lines that some findings are on."""
    [patch] = review["patches"]
    hunk = patch["diff"].split("\n@@ ")[1].split("\n")
    first = int(hunk[0].partition("+")[2].partition(",")[0])
    assert {found["file"] for found in findings} == {FILE}
    return [hunk[1 + found["line"] - first].lstrip("+\t") for found in findings]


def test_the_real_tools_pass_it(review):
    found = checks(review["patches"][0]) | checks(review)
    names = "checkpatch", "build", "warnings", "W=1", "sparse", "clang", "32-bit", "boot", "tests"

    assert {name: found[name]["status"] for name in names} == dict.fromkeys(names, "passed")
    assert [(test["before"], test["after"]) for test in review["tests"]] == [("failed", "passed")]


def test_gcov_finds_the_function_that_no_test_runs(review):
    lines = lines_of(review, checks(review["patches"][0])["coverage"]["findings"])

    assert [line.partition("(")[0] for line in lines] == ["static ssize_t even_show"]


def test_the_page_tells_lines_that_ran_from_those_that_did_not(review, user, window):
    page = window(user.root / "build/results/review/index.html")

    kinds = ".run", ".unrun", ":not(.run, .unrun)"
    run, unrun, other = ("".join(page.locator(f".diff .added{k}").all_inner_texts()) for k in kinds)
    assert "-EINVAL" in run and "sysfs_emit" in unrun and "KERNEL_ATTR_RW" in other
    colours = "all => all.map(one => getComputedStyle(one).backgroundColor)"
    assert len({*page.eval_on_selector_all(".legend .line", colours)}) == 3
    assert page.locator(".diff .note", has_text="no test runs").count() == 1
    assert "Linux version" in page.text_content("#files")


def test_mutation_finds_the_line_that_no_test_looks_at(review):
    mutation = checks(review["patches"][0])["mutation"]

    assert mutation["reason"] == "the tests noticed 1 of 2 planted faults"
    assert lines_of(review, mutation["findings"]) == ["return -EINVAL;"]


def test_it_offers_the_tag_and_leaves_no_guest(review, user):
    assert review["verdict"] == "warned"
    assert Path(review["kernel"]).is_file()
    assert "\nTested-by: " in (user.root / "build/results/review/reply.txt").read_text()
    assert user.vm_processes() == []
