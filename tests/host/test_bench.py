"""The benchmark's own parts. No test here judges a speed."""

import json
import os
import signal
import sys

import pytest

from patchbed.errors import HostError
from patchbed.workflows.bench.rows import Row
from patchbed.workflows.bench.stopwatch import Stopwatch
from patchbed.workflows.bench.tools import COMMAND, OUTPUT


@pytest.fixture
def stopwatch(tmp_path):
    return Stopwatch(tmp_path / "log", os.environ)


def test_a_row_sets_the_ratio_of_medians_against_its_target():
    row = Row("boot", 0.1, ours=(2, 90, 1), against=(10, 30, 16))

    assert row.cells() == ("boot", "2 s (1 to 90)", "16 s (10 to 30)", "0.125", "0.1", "short")


def test_a_row_with_nothing_against_it_is_its_own_median():
    row = Row("memory", 150, ours=(1234.5,), unit="MiB")

    assert row.cells() == ("memory", "1234 MiB", "", "", "150 MiB", "short")
    assert Row("list", 0.3, ours=(0.3,)).met


@pytest.mark.parametrize(
    ("script", "cause"),
    [(f"{COMMAND}; exit 7", "exited with 7"), (f"echo '{COMMAND}'", "never printed")],
    ids=["fails-after-the-output", "echoes-the-command"],
)
def test_a_command_that_did_not_do_its_job_has_no_time(stopwatch, tmp_path, script, cause):
    with pytest.raises(HostError, match=cause):
        stopwatch.time(["sh", "-c", script], tmp_path, until=OUTPUT)


def test_memory_is_the_peak_of_the_command_itself(stopwatch, tmp_path):
    script = "import time; b'x' * (200 << 20); print('there', flush=True); time.sleep(2)"

    at_match = stopwatch.time([sys.executable, "-c", script], tmp_path, until="there")

    assert 200 < at_match.mebibytes < 300


def test_cpu_time_is_that_of_the_command_and_its_children_and_of_no_other(stopwatch, tmp_path):
    busy = [sys.executable, "-c", "import time\nwhile time.process_time() < 0.5: pass"]

    with stopwatch.start(["sh", "-c", "while :; do :; done"], tmp_path) as other:
        measured = stopwatch.time(["sh", "-c", '"$@"; echo done', "sh", *busy], tmp_path)

    assert (0.5 <= measured.cpu_seconds < 0.9, measured.output) == (True, "done\n")
    assert other.child.returncode == -signal.SIGTERM


def test_growth_needs_no_kernel_and_writes_its_json(box):
    outcome = box.invoke("bench", "--only", "Growth", "--rounds", "1", "--json")

    report = json.loads(outcome.out)
    assert report == json.loads((box.root / "build/results/bench.json").read_text())
    assert [(len(row["ours"]), len(row["against"])) for row in report["rows"]] == [(1, 1)] * 3


def test_an_unknown_scenario_is_refused(box):
    assert "unknown scenario 'warm'" in box.refuses("bench", "--only", "boot,warm")
