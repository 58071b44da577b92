"""How a comparison tells what a series did from what chance did."""

import json
from dataclasses import replace

import fake_guest
import pytest

from patchbed.guest import kernel_log
from patchbed.kbuild import selection
from patchbed.runs import compare, comparison, evidence
from patchbed.runs.comparison import Change
from patchbed.runs.report import BOOT, Case, Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.settings import VmSettings
from patchbed.suites.selftests import kselftest_output
from patchbed.workspace import Workspace

PASS, FAIL = Case("t"), Case("t", Outcome.FAILED, "it fails")
SKIP = Case("t", Outcome.SKIPPED)
TIMEOUT = Case("t", Outcome.HUNG, "it did not end within its timeout of 45 s")
DEADLINE = Case("t", Outcome.HUNG, "t did not end within 600 s", trouble="the console")
HANG = Case("t", Outcome.HUNG, "the guest hung: no answer for 30 s", trouble="the console")


def printed(*lines):
    return kselftest_output.of_program("t", Outcome.PASSED, "\n".join(lines) + "\n")


def reported(*logs):
    return evidence.of_reports("t", kernel_log.scan("".join(logs)), [], None)


def warning(place="drivers/misc/lkdtm/bugs.c:112", function="lkdtm_WARNING"):
    log = fake_guest.WARNING.replace("drivers/misc/lkdtm/bugs.c:112", place)
    return log.replace("lkdtm_WARNING", function)


class Scripted(Runner):
    """Each kernel is a list of results, of which the last repeats."""

    def run(self, suite, kernel, **_):
        kernel.runs += 1
        return Report(kernel, "suite", Case(BOOT), (kernel[min(kernel.runs, len(kernel)) - 1],))

    def boot(self, kernel):
        return Report(kernel, None, replace(self.run(None, kernel).tests[0], name=BOOT))


class Results(list):
    runs = 0


def compared(tmp_path, before, after, **options):
    runner = Scripted(tmp_path, VmSettings(), **options)
    base, patched = Results(before), Results(after)
    return compare.against(runner, Suite(), base, runner.run(None, patched)).rows[0], patched.runs


@pytest.mark.parametrize(
    ("before", "after", "change", "runs"),
    [
        ([PASS], [PASS], Change.SAME, 1),
        ([FAIL], [FAIL], Change.FAILING, 1),
        ([PASS], [FAIL], Change.BROKEN, 3),
        ([FAIL], [PASS], Change.FIXED, 3),
        ([PASS], [FAIL, FAIL, PASS, FAIL], Change.BROKEN, 6),
        ([PASS], [FAIL, PASS] * 10, Change.BROKEN, 11),
        ([PASS, FAIL, PASS], [FAIL], Change.BROKEN, 6),
        ([FAIL, PASS], [FAIL], Change.BROKEN, 6),
        ([PASS, FAIL] * 10, [FAIL, PASS] * 10, Change.FLAKY, 4),
        ([PASS], [FAIL, PASS], Change.FLAKY, 5),
        ([PASS], [SKIP], Change.NOW_SKIPPED, 3),
        ([PASS], [TIMEOUT, PASS], Change.FLAKY, 5),
        ([PASS], [TIMEOUT], Change.BROKEN, 3),
        ([PASS], [DEADLINE, PASS], Change.FLAKY, 5),
        ([PASS], [DEADLINE, PASS, DEADLINE, PASS], Change.BROKEN, 3),
        ([PASS], [HANG, PASS], Change.BROKEN, 3),
    ],
)
def test_a_difference_is_rerun_until_the_counts_tell(tmp_path, before, after, change, runs):
    row, made = compared(tmp_path, before, after)

    assert (row.change, made) == (change, runs)


def test_counts_that_do_not_tell_within_the_budget_are_given(tmp_path):
    row, _ = compared(tmp_path, [PASS], [FAIL, FAIL, PASS, FAIL], budget=0)

    assert (row.change, row.test) == (Change.FLAKY, "t")
    assert row.counts == "it fails 2 of 3 runs with the series, and 0 of 3 without"


class InOrder(Runner):
    """Each kernel is what a test gives alone, and what it gives after the one before it."""

    def run(self, suite, kernel, only=None, **_):
        alone, in_order = kernel
        tests = (alone,) if only == ["t"] else (Case("first"), in_order)
        return Report(kernel, "suite", Case(BOOT), tests)


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ((PASS, PASS), (PASS, FAIL), Change.BROKEN),
        ((SKIP, PASS), (SKIP, FAIL), Change.BROKEN),
        ((SKIP, SKIP), (SKIP, FAIL), Change.FLAKY),
        ((SKIP, SKIP), (SKIP, HANG), Change.BROKEN),
        ((SKIP, SKIP), (FAIL, FAIL), Change.BROKEN),
    ],
)
def test_a_case_that_fails_only_after_another_is_blamed_if_the_base_ran_it(
    tmp_path, before, after, change
):
    runner = InOrder(tmp_path, VmSettings())

    row = compare.against(runner, Suite(), before, runner.run(None, after)).rows[0]

    assert (row.name, row.change) == ("t", change)


def test_a_boot_is_counted_too(tmp_path):
    runner, warns = Scripted(tmp_path, VmSettings()), reported(warning())

    [row] = compare.boots(runner, Results([PASS, warns, PASS]), runner.boot(Results([warns]))).rows

    assert (row.name, row.change) == (BOOT, Change.BROKEN)
    assert row.counts == "it fails 6 of 6 runs with the series, and 1 of 6 without"


def changes(before, after, kernels=(None, None)):
    sides = (
        [Report(kernel, "suite", Case(BOOT), (case,)) for case in runs]
        for kernel, runs in zip(kernels, (before, after), strict=True)
    )
    return [(row.name, row.change.name) for row in comparison.compare(*sides).rows]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("not ok 1 child 71 is left", "not ok 1 child 802 is left", ["FAILING"]),
        ("ok 1 in /tmp/abc", "ok 1 in /tmp/xyz", ["SAME"]),
        ("ok 1 came in time", "not ok 1 came late", ["BROKEN"]),
        ("ok 1 it", "ok 1 # SKIP not offered", ["NOW_SKIPPED"]),
        ("not ok 1 open", "not ok 1 mmap", ["NEW_FAILING", "SAME"]),
        ("not ok 1 a\nok 2 b", "not ok 1 a", ["NOW_SKIPPED", "FAILING"]),
        ("not ok 1 cpu 0\nok 2 cpu 1", "ok 1 cpu 0\nnot ok 2 cpu 1", ["BROKEN", "FIXED"]),
        ("not ok 1 pid 5", "ok 1 added\nnot ok 2 pid 6", ["FAILING", "NEW"]),
    ],
)
def test_a_case_is_found_again_under_another_name(before, after, expected):
    assert [change for _, change in changes([printed(before)], [printed(after)])] == expected


@pytest.fixture
def kernels(box):
    """The series changes mine(), and moves the lines of its file down by one."""
    box.release_with({"kernel/bug.c": "void mine(void)\n{\n\tone();\n\ttwo();\n}\n"})
    box.series("mine", ["Move", ("kernel/bug.c", "", "/* New. */\n")])
    built = []
    for series in ("none", "mine"):
        box.build("--series", series)
        built.append(selection.selected(Workspace(box.root)))
    return built


def test_a_report_that_comes_once_blames_changed_code_or_damage(kernels):
    def change(*logs):
        runs = [*map(reported, logs), PASS, PASS]
        return changes([PASS] * len(runs), runs, kernels)[0][1]

    assert change(warning()) == "FLAKY"
    assert change(warning().replace("? full_proxy_poll", "? mine")) == "FLAKY"
    assert change(warning().replace("vfs_write", "mine")) == "BROKEN"
    assert change(warning("kernel/bug.c:4")) == "BROKEN"
    assert change(warning("lib/refcount.c:28")) == "BROKEN"
    assert change(fake_guest.PRINTED["oops"]) == "BROKEN"
    assert change(warning(), warning()) == "BROKEN"


def test_a_known_warning_hides_none_from_another_line(kernels):
    def change(file, before, after):
        runs = ([reported(*(warning(f"{file}:{n}") for n in lines))] for lines in (before, after))
        return changes(*runs, kernels)[0][1]

    assert change("kernel/bug.c", [3], [4, 4]) == "FAILING"
    assert change("kernel/bug.c", [3], [5]) == "BROKEN"
    assert change("elsewhere.c", [112], [115]) == "FAILING"
    assert change("elsewhere.c", [112], [112, 140]) == "BROKEN"


DEMO = "tools/testing/selftests/demo"
BREAK = "kernel/main.c", "", '__attribute__((used)) static char gone[] = "bug:never:gone";\n'
WORKS = '! grep -q gone "$GUEST/bugs"'


@pytest.mark.parametrize(
    ("test", "edit", "name", "change"),
    [
        (f"{WORKS} || echo 1..0", None, "second", "no longer run"),
        (WORKS, ("second", WORKS, "true"), "second (the base's copy)", "broken by the series"),
        (
            WORKS,
            ("Makefile", "' first second", "' first"),
            "second (the base's copy)",
            "broken by the series",
        ),
    ],
)
def test_losing_or_silencing_a_test_fails_the_comparison(bed, test, edit, name, change):
    bed.replace(bed.linux / DEMO / "second", "true", test)
    bed.release("6.12")
    bed.series("mine", ["Break", BREAK, *([(f"{DEMO}/{edit[0]}", *edit[1:])] if edit else [])])

    words = "build --series mine selftests --collection demo --compare --json"
    outcome = bed.invoke(*words.split())

    worst = json.loads(outcome.out)["comparison"][0]
    assert (outcome.status, worst["name"], worst["change"]) == (1, name, change)
