"""Which of the tree's own tests a review runs, and what it makes of them."""

import pytest
from reviews import checks, having, only, reply, review

from patchbed.kbuild import request
from patchbed.progress import SILENT
from patchbed.reviews import maintainers
from patchbed.reviews.testing import kunit, proof
from patchbed.reviews.testing.touched import Touched, functions
from patchbed.runs.report import BOOT, Case, Outcome, Report
from patchbed.settings import BuildSettings
from patchbed.source import apply, series
from patchbed.workspace import Workspace

SELFTESTS = "tools/testing/selftests"
DEMO, MAIN = f"{SELFTESTS}/demo", "kernel/main.c"
HARMLESS = "Harmless", (MAIN, "return 0;", "return 0 + 0;")
LAST = "Last", ("kernel/answer.h", "1", "2")
# The fake guest lists what the kernel's image names. No workload causes this one.
FEATURE, HAS_FEATURE = "never:feature", 'grep -q feature "$GUEST/bugs"\n'


@pytest.fixture
def near(bed):
    """MAINTAINERS puts the collection together with kernel/, and the series has no guest test."""
    (bed.root / "tests/guest/test_it.py").unlink()
    scripts = {f"{DEMO}/{name}.sh": text for name, text in [("a", "workload\n"), ("b", "true\n")]}
    for _ in range(2):
        bed.replace(bed.linux / DEMO / "Makefile", "first second", "a.sh b.sh")
    entry = f"ALL\nF:\tkernel/\nF:\t{DEMO}/\n"
    bed.release_with({"MAINTAINERS": entry, f"{DEMO}/Makefile": "# lib.mk\n", **scripts})
    return bed


def test_a_planned_test_that_the_budget_leaves_out_is_named(near):
    more = {f"{DEMO}/{name}.sh": "true\n" for name in ("cc", "ddd")}
    near.release_with({f"{DEMO}/a.sh": "sleep 1\n", **more})
    near.series("mine", HARMLESS)

    check = checks(review(near, *only("selftests"), "--budget", "1", status=1))["selftests"]

    assert (check["status"], check["at_fault"]) == ("not run", "host")
    assert [one["text"] for one in check["findings"]] == ["b.sh was planned, and did not run"]
    assert check["reason"].endswith("not planned, for a budget of 1 s: ddd.sh")


@pytest.mark.parametrize(("bug", "name"), [("during:warn", "selftests"), ("boot:panic", "boot")])
def test_trouble_is_put_down_to_the_patch_with_which_it_begins(near, bug, name):
    near.series("mine", HARMLESS, near.bug(bug), LAST)

    result = review(near, *only("boot,selftests"), status=1)

    assert (having(result, "failed"), checks(result)[name]["status"]) == ([(2, name)], "failed")
    assert (checks(result)["selftests"]["blocked_by"], checks(result)[name]["findings"]) == (
        "2/3",
        [],
    )


def test_what_fails_on_the_base_too_is_not_reported(near):
    near.release_with({f"{DEMO}/b.sh": "exit 1\n"})
    near.series("mine", HARMLESS)

    found = checks(review(near, *only("selftests,tests"), status=0))

    check = found["selftests"]
    assert "tests" not in found
    assert (check["status"], check["findings"]) == ("passed", [])
    assert check["reason"].endswith("1 passed, 1 failed (1 as on the base)")
    assert check["outcomes"].endswith("1 failed, of which 1 fails on the base too")


def test_a_test_that_the_series_fixes_is_named(near):
    near.release_with({f"{DEMO}/b.sh": "exit 1\n"})
    near.series("mine", ["Fix", (f"{DEMO}/b.sh", "exit 1", "exit 0")])

    found = checks(review(near, *only("selftests"), status=0))

    assert "its own in demo: 1 passed, and it fixes b.sh" in found["selftests"]["outcomes"]


@pytest.mark.parametrize(
    ("test", "before", "status"), [(HAS_FEATURE, "failed", "passed"), (":\n", "passed", "warned")]
)
def test_a_changed_test_also_runs_without_the_change(near, test, before, status):
    near.series("mine", near.bug(FEATURE), ["Test it", (f"{DEMO}/b.sh", "true\n", test)])

    result = review(near, *only("selftests"), status=0)

    assert [(t["name"], t["before"], t["after"]) for t in result["tests"]] == [
        ("demo:b.sh", before, "passed")
    ]
    assert checks(result)["selftests"]["status"] == status
    assert ("b.sh passes without the series too" in reply(near)) == (status == "warned")


def test_a_series_of_tests_alone_is_not_asked_for_proof(near):
    near.series("mine", ["Test", (f"{DEMO}/b.sh", "true\n", ":\n")])

    assert checks(review(near, *only("selftests"), status=0))["selftests"]["status"] == "passed"


@pytest.mark.parametrize(
    "change", [(f"{DEMO}/b.sh", "true", "false"), (f"{DEMO}/Makefile", "cp ", "cp no")]
)
def test_a_series_own_selftest_must_build_and_pass(near, change):
    near.series("mine", ["Test", change])

    assert checks(review(near, *only("selftests"), status=1))["selftests"]["status"] == "failed"


def test_a_selftest_that_nothing_builds_leaves_the_review_incomplete(near):
    near.series("mine", ["Test", (f"{DEMO}/unlisted.c", "", "int a;\n")])

    result = review(near, *only("selftests,read"), status=1)

    assert (result["verdict"], having(result, "not run")) == ("incomplete", [(1, "read")])


def test_the_kernel_gets_the_series_new_options_and_none_that_no_test_needs(near):
    near.release_with({f"{DEMO}/config": 'CONFIG_FPROBE=y\nCONFIG_CMDLINE="$(shell)"\n'})
    near.series("mine", [*HARMLESS, ("Kconfig", "", 'config NEW\n\tbool "New"\n')])

    review(near, *only("selftests"), status=0)

    config = (near.root / "build/results/review/selftests-demo-nearest/config").read_text().split()
    assert ("CONFIG_NEW=y" in config, "CONFIG_FPROBE=y" in config) == (True, False)
    assert "shell" not in "".join(config)


def test_a_nearby_test_earns_no_tag_for_code_that_it_did_not_run(near):
    near.series("mine", ["Remove", (MAIN, "\treturn 0;\n", "\treturn 0;;\n")])

    assert checks(review(near, status=0))["selftests"]["status"] == "passed"
    assert "Tested-by" not in reply(near)


def test_a_whole_config_is_for_its_own_architecture_alone(box):
    header = "# Automatically generated file; DO NOT EDIT.\n# Linux/x86 6.12 Kernel Configuration\n"
    box.series("mine", HARMLESS)

    review(box, *only("build"), "--config", box.write("a.config", header), status=0)


def touched(box, files, *changes):
    box.release_with(files)
    folder = box.series("mine", ["Change", *changes])
    wanted = BuildSettings(tarballs=str(box.linux.parent))
    base = request.base_tree(Workspace(box.root), wanted, SILENT)
    names = [name for name, _, _ in changes]
    return Touched(base, apply.apply(base, [series.load(folder)], SILENT), names, [])


def function(name, body="", static=""):
    return f"{static}int {name}(int a,\n\tint b)\n{{\n\t{body}\n}}\n"


def test_a_series_own_kunit_tests_are_the_cases_that_it_changes(box):
    text = function("one", "old") + function("two") + "KUNIT_CASE(one), KUNIT_CASE(two)\n"
    files = {"lib/a_test.c": f"{text}kunit_test_suite(s);\n"}
    cases = Case("s.one/1"), Case("s.one/2"), Case("s.two")

    [found] = kunit.choose(touched(box, files, ("lib/a_test.c", "old", "new")))

    report = Report(None, "kunit", Case(BOOT), (Case("s", subtests=cases),))
    assert found.own_tests(report) == {"one": [*cases[:2]]}


@pytest.mark.parametrize(
    ("without", "meaning"),
    [
        (Case("s", Outcome.FAILED, subtests=(Case("s.a", Outcome.FAILED),)), "fails without"),
        (Case("s", Outcome.CRASHED, "panic"), "fails without"),
        (Case("s", Outcome.KERNEL_REPORT, "WARN", subtests=(Case("s.a"),)), "fails without"),
        (Case("s", Outcome.FAILED, subtests=(Case("s.a"), Case("s.b", Outcome.FAILED))), "passes"),
        (Case("other", Outcome.FAILED), "did not run"),
        (None, "does not build"),
    ],
)
def test_only_a_failure_of_its_own_proves_a_test(without, meaning):
    report = without and Report(None, "kunit", Case(BOOT), (without,))

    assert proof.row("a", [Case("s.a")], report).meaning.startswith(meaning)


@pytest.mark.parametrize(
    ("pattern", "covers"),
    [("mm/", True), ("mm", True), ("mm/*", False), ("mm/*/a.[ch]", True), ("mm/a.c", False)],
)
def test_patterns_are_read_as_maintainers_has_them(pattern, covers):
    assert maintainers.covers(pattern, "mm/damon/a.c") == covers


def test_a_function_is_told_from_a_prototype_a_table_and_a_comment():
    others = "int early(void);\nstatic int table[] = {\n\tF(1),\n};\n/* int old(void)\n{\n} */\n"

    assert list(functions(others + function("real", "if (a) {\n\t}"))) == ["real"]


def test_a_collection_is_installed_without_the_binary_that_debian_leaves_out(near):
    install = "install: ../tc-testing/action-ebpf\n"
    near.release_with({f"{DEMO}/Makefile": install})
    near.series("mine", HARMLESS)

    check = checks(review(near, *only("selftests"), status=0))["selftests"]

    assert (check["status"], check["findings"]) == ("passed", [])
