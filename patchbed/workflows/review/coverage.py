"""Which of a series' lines its tests run, from gcov in the guest."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from patchbed import process
from patchbed.build.builder import Builder
from patchbed.build.kernel import Build
from patchbed.errors import CheckFailed
from patchbed.guest.guest import Guest
from patchbed.suites.guest_tests.rig import Rig
from patchbed.workflows.review.model import Check, Finding, Status
from patchbed.workflows.review.step import AddedLine, Step

NAME = "coverage"
Runs = dict[tuple[str, int], int]  # By file and line. A line with no code is not in it.


def measure(steps: Sequence[Step], lines: Sequence[AddedLine], builder: Builder, rig: Rig) -> Runs:
    objects = sorted({line.file[:-1] + "o" for line in lines if line.file.endswith(".c")})
    if not objects:
        raise CheckFailed("the series adds no line to a C file, and only those are instrumented")
    if builder.toolchain.llvm:
        raise CheckFailed("only kernels from gcc are measured")
    kernel = builder.build(steps[-1].after, profiled=objects)
    if not (kernel.path / "gcov").exists():
        raise CheckFailed("none of its files was instrumented. Is CONFIG_GCOV_KERNEL on?")

    builder.progress.say("running the tests for their coverage")
    with rig.trial(kernel, NAME):
        if rig.pytest().error():
            raise CheckFailed("the tests do not pass on the instrumented kernel")
        with rig.guest(kernel) as guest:
            return _read(guest)


def _read(guest: Guest) -> Runs:
    kernel, runs = Build.of(guest.kernel, needed_by="coverage"), Counter[tuple[str, int]]()
    counted = guest.run("find /sys/kernel/debug/gcov -name '*.gcda'").stdout.splitlines()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(kernel.path / "gcov", Path(name, "gcov")))
        for notes in sorted(folder.rglob("*.gcno")):
            data = notes.with_suffix(".gcda")
            # Of a module that was never loaded there are no counts, which gcov reads as zeros.
            if found := [path for path in counted if path.endswith(f"/{data.relative_to(folder)}")]:
                data.write_bytes(guest.read(min(found, key=len)))
            gcov = [kernel.toolchain.binutil("gcov"), "--json-format", "--stdout", notes.name]
            for file in json.loads(process.run(gcov, cwd=notes.parent))["files"]:
                source = os.path.normpath(file["file"]).removeprefix("../")
                runs.update({(source, row["line_number"]): row["count"] for row in file["lines"]})
    return dict(runs)


def judge(step: Step, lines: Sequence[AddedLine], runs: Runs) -> Check:
    """Also enter the counts in the patch's review."""
    own = [line for line in lines if line.step is step]
    code = {line: runs[line.file, line.line] for line in own if (line.file, line.line) in runs}
    for line, count in code.items():
        step.review.coverage.setdefault(line.own_file, {})[line.own_line] = count

    measured = {file for file, _ in runs}
    unseen = {
        line.own_file for line in own if line.file.endswith(".c") and line.file not in measured
    }
    findings = [
        Finding("no test runs this", at.own_file, at.own_line) for at in code if not code[at]
    ]
    reason = f"{len(code) - len(findings)} of {len(code)} added lines of code ran"
    findings += [Finding("this file was not measured", file) for file in sorted(unseen)]
    if not code:
        reason = "none of its lines is code in a measured file"
        return Check(NAME, Status.NOT_RUN if unseen else Status.PASSED, reason, tuple(findings))
    return Check(NAME, Status.WARNED if findings else Status.PASSED, reason, tuple(findings))
