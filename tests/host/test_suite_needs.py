"""What a suite needs of the kernel and the guest."""

import json

import pytest
from verdicts import build_with

from patchbed.runs.report import Case, Outcome
from patchbed.suites.selftests import packages

DEMO = "selftests", "--collection", "demo"


@pytest.fixture
def needy(bed):
    bed.replace(bed.linux / "tools/testing/selftests/demo/config", "", "CONFIG_FPROBE=y\n")
    bed.release("6.12")
    return bed


def ran_on(box, folder="selftests"):
    return (box.root / "build/results" / folder / "config").read_text().split("\n")


def test_a_collection_gets_a_kernel_with_its_options_and_the_selection_stays(needy):
    selected = needy.build()

    outcome = needy.invoke(*DEMO)

    assert (outcome.status, "these tests need CONFIG_FPROBE=y" in outcome.err) == (0, True)
    assert {"CONFIG_FPROBE=y", "CONFIG_MODULES=y"} <= {*ran_on(needy)}
    assert json.loads(needy.invoke("status", "--json").out)["kernel"] == selected["kernel"]


@pytest.mark.parametrize(
    ("build", "flags", "granted"),
    [
        (["--config", "CONFIG_FPROBE=y"], [], True),
        (["--config", "CONFIG_FPROBE=n"], [], False),
        ([], ["--no-build"], False),
    ],
)
def test_no_other_kernel_is_built(needy, build, flags, granted):
    needy.build(*build)

    outcome = needy.invoke(*DEMO, *flags)

    assert (outcome.status, "compiling" in outcome.err) == (0, False)
    assert ("CONFIG_FPROBE=y" in ran_on(needy)) == granted


def test_a_wrong_name_is_refused_before_the_build(needy):
    needy.build()

    assert "compiling" not in needy.refuses(*DEMO, "--only", "thrid")


def test_both_sides_of_a_comparison_get_the_options(needy):
    build_with(needy, "during:warn")

    outcome = needy.invoke(*DEMO, "--compare")

    assert (outcome.status, "broken by the series  first" in outcome.out) == (1, True)
    assert "CONFIG_FPROBE=y" in ran_on(needy, "selftests/base")


def test_each_step_of_a_bisection_gets_the_options(needy):
    needy.series("mine", ("Harmless", ("kernel/answer.h", "", "\n")), needy.bug("during:warn"))

    outcome = needy.invoke("bisect", "--series", "mine", "--selftest", "first", *DEMO[1:])

    assert outcome.out == "2/2 Add a bug\n"
    assert "CONFIG_FPROBE=y" in ran_on(needy, "bisect/1-of-2")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (["boot", "--numa", "2"], "--config CONFIG_NUMA=y"),
        (["boot", "--dump"], "--config CONFIG_FW_CFG_SYSFS=y --config CONFIG_PROC_KCORE=y"),
        (["run", "--leaks", "true"], "--config CONFIG_DEBUG_KMEMLEAK=y"),
    ],
)
def test_a_flag_that_the_kernel_cannot_serve_gets_the_build_line(box, words, options):
    box.build("--base", "6.12")

    assert box.refuses(*words).rstrip().endswith(options)


def test_the_programs_that_scripts_call_give_the_packages(tmp_path):
    (tmp_path / "a.sh").write_text("# socat would do too\nip -j link | jq . # or tcpdump\n")
    (tmp_path / "b").write_text("#!/bin/sh\n: ${MZ:=mausezahn}\n")
    (tmp_path / "program").write_bytes(b"\x7fELF iperf3")

    assert packages.called_by(tmp_path.iterdir()) == ["jq", "netsniff-ng"]


@pytest.mark.parametrize(
    "line",
    [
        "./a.sh: line 7: tshark: command not found",
        "./a.sh: 7: tshark: not found",
        'exec of "tshark" failed: No such file or directory',
        "timeout: failed to run command 'tshark': No such file or directory",
    ],
)
def test_a_test_that_lacks_a_program_does_not_pass(line):
    subtests = Case("a/1"), Case("a/2", Outcome.FAILED, "not ok")

    alone = packages.with_missing_program(Case("a", log=f"{line}\nok\n"))
    mixed = packages.with_missing_program(Case("a", Outcome.FAILED, "", line, subtests))

    assert (alone.outcome, "it calls tshark" in alone.reason) == (Outcome.SKIPPED, True)
    assert [str(leaf.outcome) for leaf in mixed.leaves] == ["skipped", "failed", "failed"]


def test_a_resumed_run_cannot_vouch_for_leaks(bed):
    bed.build()

    assert "leave out --resume" in bed.refuses(*DEMO, "--leaks", "--resume")


def test_a_collection_gets_the_kernels_headers_that_it_includes(bed):
    demo = bed.linux / "tools/testing/selftests/demo"
    bed.replace(demo / "a.c", "", '#include <lib/a.h>\n#include "../../../../kernel/answer.h"\n')
    bed.replace(bed.linux / "lib/a.h", "", "int a;\n")
    bed.replace(demo / "Makefile", "install:\n", "install:\n\tgcc -I../../../.. -c a.c\n")
    bed.release("6.12")

    assert bed.invoke("build", *DEMO).status == 0


def test_a_test_that_plans_no_case_does_not_pass(bed):
    bed.replace(bed.linux / "tools/testing/selftests/demo/second", "true", "echo 1..0")
    bed.release("6.12")

    tests = json.loads(bed.invoke("build", *DEMO, "--json").out)["tests"]

    assert [test["outcome"] for test in tests] == ["passed", "skipped"]
