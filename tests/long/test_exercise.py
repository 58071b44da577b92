"""The check `exercise` on a real kernel, with faults that no test of the tree runs into.

LINUX=CHECKOUT pytest tests/long/test_exercise.py

That is a git checkout of Linux 7.3. It is not changed.
"""

import json
import os
import shlex
import subprocess
import sys

from test_three_series import LINUX, mailbox

QDISC, DUMMY = "net/sched/sch_sfb.c", "drivers/net/dummy.c"
INIT = "\tq->qdisc = &noop_qdisc;\n"
# Each patch's edit, and what the kernel says of it.
FAULTS = (
    ((QDISC, "\tif (likely(q->qdisc))\n\t", ""), "with a failed allocation"),
    ((QDISC, INIT, f"\tbarrier_data(kzalloc(64, GFP_KERNEL));\n{INIT}"), "unreferenced object"),
    ((DUMMY, "(void)\n{\n\trtnl_link_unregister(&dummy_link_ops);\n", "(void)\n{\n"), "dummy"),
)


def run(folder, *words):
    command = [sys.executable, "-m", "patchbed", *map(os.fspath, words)]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, timeout=14400)


def review(folder, edits):
    (folder / "invoke.yaml").touch()
    series = [(f"net: Tidy part {number}\n\nIt reads better.",) for number in range(len(edits))]
    replacing = {number: [edit] for number, edit in enumerate(edits, start=1)}
    (folder / "series.mbox").write_text("".join(mailbox(series, replacing)))
    words = "--mail", "series.mbox", "--source", LINUX, "--checks", "exercise", "--json"
    return json.loads(run(folder, "review", *words).stdout)


def test_each_fault_fails_its_own_patch_and_its_command_reproduces_it(tmp_path):
    result = review(tmp_path, [edit for edit, _ in FAULTS])

    for patch, (_, words) in zip(result["patches"], FAULTS, strict=True):
        [check] = (one for one in patch["checks"] if one["name"] == "exercise")
        text = check["findings"][0]["text"]
        assert (check["status"], words in text) == ("failed", True)
        command = shlex.split(text.split("\n")[1].partition(": ")[2])
        assert run(tmp_path, *command[1:]).returncode in (1, 4)


def test_a_sound_patch_passes(tmp_path):
    result = review(tmp_path, [(QDISC, "likely(q->qdisc)", "q->qdisc")])

    [check] = result["checks"]
    assert check["status"] == "passed"
    assert "reload sch_sfb, failed allocations" in check["reason"]
