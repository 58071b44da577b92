"""review with no flag, of three series as they are and with planted faults.

LINUX=CHECKOUT pytest tests/long/test_three_series.py

That is a git checkout of Linux 7.3. It is not changed.
"""

import difflib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from three_series import COPRIME, GCD, KCMP_NSPROXY, UPTIME, UPTIME_NS

LINUX = Path(os.environ["LINUX"]).absolute()
AUTHOR = "patchbed <patchbed@example.org>"


def planted(series, number, old, new):
    """The series, with one text replaced in a patch's message or in what it adds."""
    message, *edits = series[number - 1]
    patch = message.replace(old, new), *((f, at, text.replace(old, new)) for f, at, text in edits)
    assert patch != series[number - 1]
    return [*series[: number - 1], patch, *series[number:]]


def mailbox(series, replacing):
    texts = {}
    for number, (message, *edits) in enumerate(series, start=1):
        subject, _, body = message.partition("\n\n")
        yield (
            f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nFrom: {AUTHOR}\n"
            f"Subject: [PATCH {number}/{len(series)}] {subject}\n\n"
            f"{body}\n{'' if 'Fixes:' in body else chr(10)}Signed-off-by: {AUTHOR}\n---\n"
        )
        changes = [(file, at, text + at) for file, at, text in edits] + replacing.get(number, [])
        for file in dict.fromkeys(file for file, _, _ in changes):
            old = new = texts.get(file) or ((LINUX / file).exists() and (LINUX / file).read_text())
            for before, after in (change[1:] for change in changes if change[0] == file):
                assert before in (new or "")
                texts[file] = new = (new or "").replace(before, after, 1)
            yield f"diff --git a/{file} b/{file}\n"
            yield "" if old else f"new file mode {100755 if file.endswith('.sh') else 100644}\n"
            sides = ((text or "").splitlines(keepends=True) for text in (old, new))
            yield from difflib.unified_diff(
                *sides, f"a/{file}" if old else "/dev/null", f"b/{file}"
            )
        yield "\n"


@pytest.fixture
def review(tmp_path):
    def run(series, *, status, replacing={}):  # noqa: B006
        (tmp_path / "invoke.yaml").touch()
        (tmp_path / "series.mbox").write_text("".join(mailbox(series, replacing)))
        words = "review", "--mail", "series.mbox", "--source", LINUX
        done = subprocess.run(
            [sys.executable, "-m", "patchbed", *words], cwd=tmp_path, timeout=3600
        )
        assert done.returncode == status
        return json.loads((tmp_path / "build/results/review/review.json").read_text())

    return run


def having(result, status):
    return {
        (patch["number"], check["name"]): check["findings"]
        for patch in result["patches"]
        for check in patch["checks"]
        if check["status"] == status
    }


@pytest.mark.parametrize(
    ("series", "test", "before"),
    [
        (COPRIME, "coprime_test", "not run"),
        (UPTIME_NS, "proc:uptime-ns.sh", "failed"),
        (KCMP_NSPROXY, "kcmp:nsproxy", "failed"),
    ],
    ids=["coprime", "uptime", "kcmp"],
)
def test_a_sound_series_passes(review, series, test, before):
    result = review(series, status=0)

    assert [(t["name"], t["before"], t["after"]) for t in result["tests"]] == [
        (test, before, "passed")
    ]
    assert {(1, "coverage"), (1, "clang"), (1, "32-bit")} <= having(result, "passed").keys()


def test_a_warn_a_wrong_result_and_a_32_bit_warning(review):
    series = planted(COPRIME, 1, "(a == b)", "(WARN_ON(a == b))")
    series = planted(planted(series, 2, "== 1;", "<= 2;"), 3, "%zu", "%lu")

    failed = having(review(series, status=1), "failed")

    assert failed.keys() == {(1, "kunit"), (2, "kunit"), (3, "32-bit")}
    assert failed[1, "kunit"][0]["file"] == failed[3, "32-bit"][0]["file"] == GCD
    assert "coprime_test" in failed[2, "kunit"][0]["text"]


def test_an_error_in_an_ifdef_and_a_test_that_passes_anyway(review):
    series = planted(UPTIME_NS, 1, "NULL, uptime_ns_show", "NULL, uptime_show")
    series = planted(series, 2, "$(cat /proc/uptime_ns)", "$(date +%s%N)")
    mended = {2: [(UPTIME, "NULL, uptime_show", "NULL, uptime_ns_show")]}

    result = review(series, status=1, replacing=mended)

    assert having(result, "failed").keys() == {(1, "build")}
    [check] = [check for check in result["checks"] if check["name"] == "selftests"]
    assert "uptime-ns.sh passes without the series too" in check["findings"][0]["text"]


def test_a_panic_at_boot_and_a_wrong_fixes_tag(review):
    head = subprocess.check_output(["git", "-C", LINUX, "rev-parse", "HEAD"], text=True)[:12]
    series = planted(KCMP_NSPROXY, 2, "itself.", f'itself.\n\nFixes: {head} ("another subject")')
    panic = "kernel/kcmp.c", "\tget_random", '\tpanic("no cookies");\n\tget_random'

    failed = having(review(series, status=1, replacing={1: [panic]}), "failed")

    assert failed.keys() == {(1, "boot"), (2, "Fixes")}
