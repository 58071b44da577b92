"""What selftests makes of names and of test_progs' output."""

import signal
import threading
from unittest.mock import Mock

import pytest

from patchbed import process
from patchbed.errors import BadInput
from patchbed.runs import parallel
from patchbed.runs.report import Outcome
from patchbed.suites.selftests import bpf, names, transcript
from patchbed.suites.selftests.needs import FOLDER, Sources

TESTS = "ringbuf", "ringbuf_multi", "perf_buffer"


@pytest.mark.parametrize(
    ("typed", "selection"),
    [
        ("ringbuf", {"ringbuf": ()}),
        (" ringbuf ,\r\nperf_buffer,", {"ringbuf": (), "perf_buffer": ()}),
        ("ring*", {"ringbuf": (), "ringbuf_multi": ()}),
        ("ringbuf/ringbuf_n", {"ringbuf": ("ringbuf_n",)}),
        ("ringbuf/ringbuf_n,ringbuf", {"ringbuf": ()}),
        ("#12/3 ringbuf/one, or two:FAIL", {"ringbuf": ("one, or two",)}),
        ("Error: #7 perf_buffer:FAIL", {"perf_buffer": ()}),
    ],
)
def test_names(typed, selection):
    matches = (names.match(name, TESTS, subtests=True) for name in names.parse(typed))

    assert names.select(matches) == selection


def test_a_number_alone_is_no_name():
    with pytest.raises(BadInput, match="differs between builds"):
        names.parse("#12/3")


@pytest.mark.parametrize(
    ("output", "status", "cases"),
    [
        ("#1 t:OK\n", 0, {"t": "passed"}),
        ("#1 t:SKIP\n", 0, {"t": "skipped"}),
        (
            "#1/1 t/a:OK\n#1/2 t/b:SKIP\n#1 t:OK (SKIP: 1/2)\n",
            0,
            {"t/a": "passed", "t/b": "skipped"},
        ),
        ("unfinished#1/1 t/a:FAIL\n#1 t:FAIL\n", 1, {"t/a": "failed"}),
        ("#1/1 t/a:OK\n#1 t:FAIL\n", 1, {"t/a": "passed", "t": "failed"}),
        ("#1/1 t/a:OK\nCaught signal #11!\n", 139, {"t/a": "passed", "t": "failed"}),
        ("#1/1 t/a:FAIL\n#1 t:FAIL\nCaught signal #11!\n", 139, {"t/a": "failed", "t": "failed"}),
        ("#1/1 t/on_purpose:FAIL\n#1 t:OK\n", 0, {"t": "passed"}),
        ("#1 t:OK\n", 1, {"t": "failed"}),
        ("", 0, {"t": "failed"}),
    ],
)
def test_transcripts(output, status, cases):
    assert {
        case.name: str(case.outcome) for case in transcript.read("t", output, status).leaves
    } == cases


def test_a_failure_that_test_progs_repeats_is_counted_once():
    failure = "a:FAIL:count 4 != 3\n#1/1 t/a:FAIL\n#1 t:FAIL\n"

    result = transcript.read("t", f"{failure}\nAll error logs:\n{failure}", 1)

    assert [(case.name, case.reason) for case in result.leaves] == [("t/a", "a:FAIL:count 4 != 3")]


def test_a_second_run_gives_reasons_and_changes_no_outcome():
    first = transcript.read("t", "#1/1 t/a:SKIP\n#1/2 t/b:SKIP\n#1/3 t/c:OK\n#1 t:OK\n", 0)
    second = transcript.read("t", "SKIP: no PMU\n#1/1 t/a:SKIP\n#1/2 t/b:OK\n#1 t:OK\n", 0)

    cases = bpf.with_skip_reasons(first, second).leaves

    assert [str(case.outcome) for case in cases] == ["skipped", "skipped", "passed"]
    assert cases[0].reason == "SKIP: no PMU"


def test_the_reason_for_a_kselftest_is_its_case_and_not_the_totals():
    log = "TAP version 13\n1..1\nnot ok 1 a module # UNRESOLVED\n# Totals: pass:0 error:1\n"

    assert transcript.reason(Outcome.FAILED, log) == "not ok 1 a module # UNRESOLVED"


def test_an_interruption_ends_the_builds_of_the_other_workers():
    first, other = Mock(), Mock()
    building, statuses = threading.Event(), []

    def work(worker):
        if worker is first:
            building.wait()
            raise KeyboardInterrupt
        with process.spawn(["sleep", "30"]) as make:
            building.set()
            statuses.append(make.wait())

    with pytest.raises(KeyboardInterrupt):
        parallel.run(work, [first, other])

    assert statuses == [-signal.SIGTERM]


def test_a_test_needs_the_files_that_its_programs_and_tools_open(tmp_path):
    files = {
        "Makefile": "TRUNNER_EXTRA_FILES := $(OUTPUT)/tool",
        "prog_tests/t.c": '#include "main.skel.h"\nvoid test_t(void) { system("./tool"); }',
        "progs/main.c": '__btf_path("types.bpf.o")',
        "tool.c": 'snprintf(name, size, "%s_kern.bpf.o", argv0);',
        **dict.fromkeys(["progs/types.c", "progs/tool_kern.c", "progs/other.c"], ""),
    }
    for name, text in files.items():
        (path := tmp_path / FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    assert Sources(tmp_path).needs("t").loaded == {"types", "tool_kern"}


def test_a_program_goes_into_only_those_tests_of_a_file_that_name_it(tmp_path):
    includes = "".join(f'#include "{name}.skel.h"\n' for name in ("bounds", "cfg", "pasted"))
    files = {
        "Makefile": "",
        "prog_tests/all.c": f"{includes}static void load(void) {{ cfg__open(); }}\n"
        "void test_bounds(void) { RUN(bounds); }\nvoid test_cfg(void) { load(); }\n",
        **{f"progs/{name}.c": "" for name in ("bounds", "cfg", "pasted")},
    }
    for name, text in files.items():
        (path := tmp_path / FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    sources = Sources(tmp_path)

    found = {test: {path.stem for path in sources.files(test)} for test in sources.tests}

    assert found == {"bounds": {"all", "bounds", "pasted"}, "cfg": {"all", "cfg", "pasted"}}
    assert "cfg" not in sources.code("bounds")
    assert sources.needs("bounds") is sources.needs("cfg")


NEWER_MAKEFILE = """\
ARENA_SKEL := arena/arena.skel.h
$(OUTPUT)/$(TRUNNER_BINARY): $(TRUNNER_TEST_OBJS) \\
\t$(OUTPUT)/veristat
"""


@pytest.mark.parametrize(
    ("code", "left_out", "extras"),
    [
        ("", {"ARENA_SKEL": []}, set()),
        ('#include "arena/arena.skel.h"', {}, set()),
        ('char *tool = "./veristat";', {"ARENA_SKEL": []}, {"veristat"}),
        ("#include <bpftool_helpers.h>", {"ARENA_SKEL": []}, {"bpftool"}),
    ],
)
def test_a_library_or_tool_is_built_only_for_a_test_that_uses_it(tmp_path, code, left_out, extras):
    (tmp_path / FOLDER / "prog_tests").mkdir(parents=True)
    (tmp_path / FOLDER / "Makefile").write_text(NEWER_MAKEFILE)
    (tmp_path / FOLDER / "prog_tests/t.c").write_text(f"{code}\nvoid test_t(void) {{}}")
    sources = Sources(tmp_path)

    needs = sources.needs("t")

    assert (sources.lists(needs), needs.extras) == (left_out, extras)
