"""What the runner does for every kind of suite alike."""

import json
from dataclasses import replace
from pathlib import Path

import fake_guest
import pytest
from verdicts import build_with

from patchbed.kbuild import request, selection
from patchbed.progress import SILENT
from patchbed.runs.journal import Journal
from patchbed.runs.runner import Runner
from patchbed.settings import BuildSettings, VmSettings
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.suites.kunit.suite import KUnit
from patchbed.suites.smoke import Smoke
from patchbed.workspace import Workspace

KUNIT = r"""
case "$0" in
*action=list*) printf 'KTAP version 1\none.a\ntwo.a\nthree.a\n' ;;
*) echo 'KTAP version 1'
   for suite in one two three; do
       case "$0" in *filter_glob=$suite*) ;; *filter_glob*) continue ;; esac
       printf '    # Subtest: %s\n    1..1\n    ok 1 a\nok 1 %s\n' $suite $suite
   done ;;
esac
"""


@pytest.fixture(params=["smoke", "pytest", "kunit"])
def run(request, bed, monkeypatch):
    """A function that runs a suite of three passing tests, and the names of those."""

    def with_kunit(kernel, root, settings, **more):
        sh, c, script = fake_guest.qemu_command(kernel, root, settings, **more)
        return [sh, c, KUNIT + script, settings.append]

    monkeypatch.setattr("patchbed.guest.machine.command", with_kunit)
    monkeypatch.setattr(KUnit, "_left_out", lambda *_: ())
    bed.release_with({"Kconfig": 'config KUNIT\n\tbool "KUnit"\n'})
    bed.write("kernel-config/x86_64.config", "CONFIG_KUNIT=y\n")
    bed.write("tests/guest/test_it.py", "".join(f"def test_{n}(vm): pass\n" for n in "abc"))
    build_with(bed)
    place = Workspace(bed.root)
    suite, names = {
        "smoke": (Smoke(), ["pipes", "files", "signals"]),
        "pytest": (GuestTests(place), [f"tests/guest/test_it.py::test_{n}" for n in "abc"]),
        "kunit": (KUnit(), ["one", "two", "three"]),
    }[request.param]
    runner = Runner(place.build, VmSettings(accel="tcg", snapshots=False))

    def run(budget=runner.budget, **how):
        return replace(runner, budget=budget).run(suite, selection.selected(place), **how)

    return run, names


def test_the_budget_names_what_it_left_and_the_journal_goes_on_from_there(run):
    run, (first, second, third) = run
    journal = Journal()

    short = run(budget=1e-9, only=[first, third], journal=journal)
    resumed = run(journal=journal)

    assert [test.name for test in short.tests] == [first]
    assert (short.not_run, short.left_out) == ((third,), (second,))
    assert (str(resumed), resumed.not_run) == ("3 passed", ())
    assert resumed.tests[0] is short.tests[0]


def test_the_bases_kunit_tests_are_built_with_the_series_code(box):
    box.release_with({"kernel/a_test.c": "KUNIT_CASE(a)\n"})
    changes = ("kernel/a_test.c", "KUNIT_CASE(a)", ""), ("kernel/answer.h", "1", "2")
    box.series("mine", ["Silence", *changes])
    place, kernels = Workspace(box.root), []
    for series in ("none", "mine"):
        box.build("--series", series)
        kernels.append(selection.selected(place))

    old = KUnit().old_tests(request.builder_for(place, BuildSettings(), SILENT), *kernels)

    tree = old.kernel.tree
    assert tree.repo.changed_files(kernels[0].tree.id, tree.id) == ["kernel/answer.h"]


EXAMPLE = (Path(__file__).parents[2] / "docs/example/suites/clocks.py").read_text()


def test_the_example_suite_runs_from_the_workspace(box):
    box.write("suites/clocks.py", EXAMPLE)
    status = box.build()

    outcome = box.invoke("test", "--suite", "Clocks", "--json")

    report = json.loads(outcome.out)
    assert (outcome.status, report["counts"]["passed"]) == (0, 2)
    assert (report["format"], report["verdict"]) == (1, "passed")
    assert report["kernel"] == status["kernel"]
    assert (status["format"], status["verdict"]) == (1, None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"clocks"', '"smoke"', "two suites are named 'smoke'"),
        ('"clocks"', '"other"', "unknown suite 'clocks'. Known: kunit, other, smoke"),
        ("SUITE = Clocks()", "", "must set SUITE"),
    ],
)
def test_a_wrong_suite_file_is_refused(box, old, new, cause):
    box.write("suites/clocks.py", EXAMPLE.replace(old, new))

    assert cause in box.refuses("test", "--suite", "clocks")
