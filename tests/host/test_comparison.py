"""What a series changed, by the outcomes on either kernel, and what the workflows make of that."""

import json

import fake_guest
import pytest
from verdicts import build_with

from patchbed.reviews.checks import boot
from patchbed.reviews.testing import gcov
from patchbed.runs import comparison
from patchbed.runs.comparison import Change
from patchbed.runs.report import BOOT, Case, Outcome, Report


def runs(outcomes):
    """A word for each run. A capital letter is a kernel report with that signature."""

    def case(word):
        if word.isupper():
            return Case("t", Outcome.KERNEL_REPORT, signatures=tuple(word))
        return Case("t", Outcome[word.upper()])

    tests = [(case(word),) for word in outcomes.split()]
    return [Report(None, "suite", Case(BOOT), each) for each in tests or [()]]


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ("passed passed", "failed failed", Change.BROKEN),
        ("skipped", "failed", Change.BROKEN),
        ("failed", "A", Change.BROKEN),
        ("failed", "hung", Change.BROKEN),
        ("failed", "crashed", Change.BROKEN),
        ("failed", "unbuilt", Change.BROKEN),
        ("A", "crashed", Change.BROKEN),
        ("A", "AB", Change.BROKEN),
        ("A", "B", Change.BROKEN),
        ("passed passed passed", "crashed passed passed", Change.BROKEN),
        ("failed passed", "passed A", Change.BROKEN),
        ("passed passed", "failed passed", Change.FLAKY),
        ("failed passed", "passed passed", Change.FLAKY),
        ("passed A", "A A", Change.FLAKY),
        ("failed failed", "passed passed", Change.FIXED),
        ("failed", "failed", Change.FAILING),
        ("AB", "A", Change.FAILING),
        ("crashed", "failed", Change.FAILING),
        ("passed", "skipped", Change.NOW_SKIPPED),
        ("passed", "", Change.NOW_SKIPPED),
        ("failed", "skipped", Change.SAME),
        ("passed " * 6, "failed failed passed failed failed failed", Change.BROKEN),
        ("passed failed" + " passed" * 4, "failed " * 6, Change.BROKEN),
        ("passed " * 6, "failed passed " * 3, Change.FLAKY),
        ("passed", "passed", Change.SAME),
        ("", "passed", Change.NEW),
        ("", "unbuilt unbuilt", Change.NEW_FAILING),
        ("", "A passed", Change.NEW_FAILING),
    ],
)
def test_what_a_series_changed(before, after, change):
    assert [row.change for row in comparison.compare(runs(before), runs(after)).rows] == [change]


def with_a_buggy_base(box, *bugs):
    _, (file, old, new) = box.bug(*bugs)
    box.replace(box.linux / file, old, new.replace("char a", "char base"))
    box.release("6.12")


@pytest.mark.parametrize(("added", "status"), [([], 0), (["during:other"], 1)])
@pytest.mark.parametrize("command", ["selftests --collection demo", "test --suite trivial"])
def test_compare_excuses_only_the_bases_own_report(bed, command, added, status):
    with_a_buggy_base(bed, "during:warn")
    build_with(bed, *added)

    outcome = bed.invoke(*command.split(), "--compare", "--json")

    worst = json.loads(outcome.out)["comparison"][0]
    change = "broken by the series" if added else "failing on both"
    assert (outcome.status, worst["change"], worst["before"]) == (status, change, "failed")


def test_guest_tests_can_be_compared(bed):
    bed.write(
        "tests/guest/test_it.py", "def test_it(vm): vm.run('workload')\ndef test_other(vm): pass"
    )
    build_with(bed, "during:oops")

    outcome = bed.invoke("test", "--compare")

    assert outcome.status == 1
    assert outcome.out.startswith("broken by the series  tests/guest/test_it.py::test_it: ")


@pytest.mark.parametrize(
    ("base", "added", "check", "at_fault", "status"),
    [
        ("boot:warn", [], "warned", None, 0),
        ("boot:warn", ["boot:other"], "failed", "series", 1),
        ("boot:warn", ["boot:panic"], "failed", "series", 1),
        ("boot:panic", [], "not run", "base", 1),
    ],
)
def test_review_fails_a_boot_only_for_what_the_base_lacks(
    bed, base, added, check, at_fault, status
):
    with_a_buggy_base(bed, base)
    bed.series("mine", bed.bug(*added))

    outcome = bed.invoke("review", "--series", "mine", "--checks", "boot", "--json")

    [row] = json.loads(outcome.out)["checks"]
    assert (row["status"], row["at_fault"], outcome.status) == (check, at_fault, status)


def test_review_boots_a_series_that_has_no_test(box):
    box.series("mine", box.bug("boot:panic"))

    outcome = box.invoke("review", "--series", "mine", "--json")

    assert (outcome.status, json.loads(outcome.out)["verdict"]) == (1, "failed")


@pytest.mark.parametrize(
    ("kind", "suspects"), [("warn", "2/2 Swap\n"), ("panic", "1/2 Add a bug\n2/2 Swap\n")]
)
def test_bisect_does_not_follow_other_trouble_at_boot(bed, kind, suspects):
    subject, (file, _, line) = bed.bug(f"boot:{kind}")
    bed.series("mine", (subject, (file, "", line)), ("Swap", (file, f"boot:{kind}", "during:oops")))
    command = "bisect", "--series", "mine", "--cmd", "workload"

    assert bed.invoke(*command).out == suspects
    skipping = bed.invoke(*command, "--skip-unbootable")
    assert (skipping.status, skipping.out) == (1, "1/2 Add a bug\n2/2 Swap\n")


def guest_tests(box, text):
    box.write(
        "tests/guest/test_it.py", f"import pytest\npytestmark = pytest.mark.series('mine')\n{text}"
    )


def review(box):
    outcome = box.invoke("review", "--series", "mine", "--checks", "boot,tests", "--json")
    checks = {check["name"]: check for check in json.loads(outcome.out)["checks"]}
    return outcome.status, checks["tests"]["status"], checks["tests"]["at_fault"]


def write_selftests(box, **scripts):
    for name, text in scripts.items():
        (box.linux / "tools/testing/selftests/demo" / name).write_text(text)
    box.release("6.12")


def test_a_test_that_fails_only_after_another_is_not_flaky(bed):
    write_selftests(bed, second='test ! -e "$GUEST/damage"\n')
    bed.series(
        "mine", ["Damage", ("tools/testing/selftests/demo/first", "", 'touch "$GUEST/damage"\n')]
    )

    outcome = bed.invoke(
        "build", "--series", "mine", "selftests", "--collection", "demo", "--compare"
    )

    assert (outcome.status, outcome.out.split(":")[0]) == (1, "broken by the series  second")


def test_the_bases_report_does_not_hide_a_new_failure(bed):
    write_selftests(bed, first="provoke warn\ntrue\n")
    bed.series("mine", ["Fail", ("tools/testing/selftests/demo/first", "true", "false")])

    outcome = bed.invoke(
        "build", "--series", "mine", "selftests", "--collection", "demo", "--compare"
    )

    assert (outcome.status, outcome.out.split(":")[0]) == (1, "broken by the series  first")


def test_a_test_that_the_series_removes_is_listed(bed):
    bed.series(
        "mine", ["Drop", ("tools/testing/selftests/demo/Makefile", "' first second", "' first")]
    )

    outcome = bed.invoke(
        "build", "--series", "mine", "selftests", "--collection", "demo", "--compare"
    )

    assert outcome.status == 0
    assert outcome.out == "no longer run         second (the base's copy still passes)\n"


def test_review_blames_the_base_for_its_own_report_in_a_test(bed):
    with_a_buggy_base(bed, "during:warn")
    bed.series("mine", bed.bug())

    assert review(bed) == (1, "not run", "base")


def test_a_report_at_boot_does_not_excuse_a_pytest_that_stopped_halfway(bed):
    with_a_buggy_base(bed, "boot:warn")
    bed.series("mine", bed.bug())
    guest_tests(bed, "def test_it(vm): pass\ndef test_quits(vm): pytest.exit('', 0)")

    assert review(bed) == (1, "not run", "host")


def test_tests_that_all_skip_are_a_warning(bed):
    bed.series("mine", bed.bug())
    guest_tests(bed, "def test_it(vm): pytest.skip()")

    assert review(bed) == (0, "warned", None)


@pytest.mark.parametrize("kind", ["warn", "oops", "panic"])
def test_review_counts_trouble_that_comes_after_its_boot_check(box, monkeypatch, kind):
    """It comes once. Only the warning may be chance, as it names none of the series' code."""

    def boot_check_then_trouble(submission, context):
        results, runner = list(check(submission, context)), context.runner()
        (runner.machine.folder / "fake/pending").write_text(f"idle:{kind}\n")
        fake_guest.LocalConnection(runner.machine, 0, None).happen("idle")
        return results

    check = boot.CHECK.run
    monkeypatch.setattr(boot.CHECK, "run", boot_check_then_trouble)
    box.series("mine", box.bug())
    guest_tests(box, "")

    assert review(box) == ((0, "warned", None) if kind == "warn" else (1, "failed", "series"))
    report = (box.root / "build/results/review/review.json").read_text()
    assert kind != "warn" or "it fails 1 of 5 runs with the series, and 0 of 5 without" in report


@pytest.mark.parametrize(
    ("second_patch", "runs", "offered"),
    [
        ("int two;\n", {1: (0, 1), 2: (0, 1)}, True),
        ("/* Two. */\n", {2: (0, 1)}, True),
        ("int two;\n", {1: (0, 0), 2: (0, 1)}, False),
        ("int two;\n", {1: (1, 1), 2: (0, 1)}, False),  # Only the boot ran it.
        ("#define TWO 2\n", {2: (0, 1)}, False),
    ],
)
def test_tested_by_needs_a_test_to_run_code_of_every_patch(
    bed, monkeypatch, second_patch, runs, offered
):
    """`runs` stands in for gcov: by line, the counts after the boot and after the tests."""
    at_boot, total = ({("kernel/main.c", n): pair[i] for n, pair in runs.items()} for i in (0, 1))
    monkeypatch.setattr(gcov, "measure", lambda *_: gcov.Coverage(total, at_boot))
    bed.series(
        "mine",
        ["One", ("kernel/main.c", "", "int one;\n")],
        ["Two", ("kernel/main.c", "", second_patch)],
    )

    assert bed.invoke("review", "--series", "mine").status == 0
    assert ("Tested-by" in (bed.root / "build/results/review/reply.txt").read_text()) == offered


LOSING = "void lose(void)\n{\n\tint a = 1;\n\n\ta++;\n\t(void)a;\n}\n"


@pytest.mark.parametrize(
    ("more", "runs", "offered"),
    [
        ([], {3: 1}, True),
        ([], {3: 0}, False),
        ([("kernel/main.c", "(void)a;\n}\n", "(void)a;\n}\nint added;\n")], {3: 0, 7: 1}, False),
    ],
)
def test_tested_by_needs_the_function_that_loses_lines_to_run(
    bed, monkeypatch, more, runs, offered
):
    total = {("kernel/main.c", line): count for line, count in runs.items()}
    monkeypatch.setattr(gcov, "measure", lambda *_: gcov.Coverage(total, {}))
    bed.release_with({"kernel/main.c": LOSING})
    bed.series("mine", ["Delete", ("kernel/main.c", "\ta++;\n", ""), *more])

    outcome = bed.invoke("review", "--series", "mine", "--json")

    assert (outcome.status, json.loads(outcome.out)["tested"]) == (0, offered)
    assert ("no test runs lose()" in outcome.out) == (not offered)


def test_subtests_of_one_name_are_not_taken_for_a_flaky_one():
    def report(second):
        test = Case("t", second, subtests=(Case("t/same"), Case("t/same", second)))
        return [Report(None, "suite", Case(BOOT), (test.with_distinct_subtests(),))]

    worst = comparison.compare(report(Outcome.PASSED), report(Outcome.FAILED)).rows[0]

    assert (worst.name, worst.change) == ("t/same (2)", Change.BROKEN)
