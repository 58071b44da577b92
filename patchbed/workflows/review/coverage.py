"""Which of a series' lines its tests run, from gcov in the guest."""

import contextlib
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed import sandbox
from patchbed.guest import boot
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.targets import Target
from patchbed.kconfig.conditionals import code_lines
from patchbed.run.report import Case
from patchbed.run.runner import Runner
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.workflows.review.model import Check, Finding, Status
from patchbed.workflows.review.passing import Passing
from patchbed.workflows.review.step import AddedLine, Step

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

NAME = "coverage"
Runs = dict[tuple[str, int], int]  # By file and line. A line with no code is not in it.


class NotMeasurable(Exception):
    """gcov does not apply to this series or this kernel. The message says why."""


class FailsInstrumented(Exception):
    """The run for coverage found trouble that the first run of the tests did not."""

    def __init__(self, case: Case) -> None:
        super().__init__(f"on the instrumented kernel, {case.name}: {case.reason}")
        self.case = case


@dataclass(frozen=True)
class Coverage:
    total: Runs  # from boot to the end of the tests
    at_boot: Runs

    def run_by_tests(self, line: AddedLine) -> bool:
        place = line.file, line.line
        return self.total.get(place, 0) > self.at_boot.get(place, 0)


def measure(
    steps: Sequence[Step],
    lines: Sequence[AddedLine],
    builder: Builder,
    target: Target,
    runner: Runner,
    passing: Sequence[Passing],
) -> Coverage:
    objects = sorted({line.file[:-1] + "o" for line in lines if line.file.endswith(".c")})
    if not objects:
        raise NotMeasurable("the series adds no line to a C file, and only those are instrumented")
    if target.toolchain.llvm:
        raise NotMeasurable("only kernels built with gcc are measured")
    kernel = builder.build(target, steps[-1].after, profiled=objects)
    if not (kernel.path / "gcov").exists():
        raise NotMeasurable("kbuild instrumented none of its files. Is CONFIG_GCOV_KERNEL on?")

    builder.progress.say("running the tests for their coverage")
    runner, readings = runner.labelled(NAME), list[Runs]()

    def read(guest: "Guest") -> None:
        readings.append(_read(guest, kernel, runner.settings.run_timeout))

    def read_running() -> None:
        with contextlib.closing(boot.connect(runner.machine, kernel, runner.settings)) as guest:
            read(guest)

    read_running()
    for tests in passing:
        failure = tests.failure_on(replace(runner, on_finish=read), kernel)
        ours = isinstance(tests.suite, GuestTests)
        if failure and (ours or failure.outcome.trouble):  # A tree's test may just be flaky.
            raise FailsInstrumented(failure)
        if ours:  # pytest has judged its guest, and left it up.
            read_running()
    at_boot, *later = readings
    # Each guest has counted a boot of its own.
    total = {at: n + sum(max(0, one.get(at, 0) - n) for one in later) for at, n in at_boot.items()}
    return Coverage(total, at_boot)


def _read(guest: "Guest", kernel: Build, seconds: float) -> Runs:
    runs = Counter[tuple[str, int]]()
    with (
        guest.ssh.deadline(seconds, "reading gcov's counts"),
        tempfile.TemporaryDirectory() as name,
    ):
        counted = guest.run("find /sys/kernel/debug/gcov -name '*.gcda'").stdout.splitlines()
        folder = Path(shutil.copytree(kernel.path / "gcov", Path(name, "gcov")))
        for notes in sorted(folder.rglob("*.gcno")):
            data = notes.with_suffix(".gcda")
            # A module that was never loaded has no counts, which gcov reads as zeros.
            if found := [path for path in counted if path.endswith(f"/{data.relative_to(folder)}")]:
                data.write_bytes(guest.read(min(found, key=len)))
            gcov = [kernel.toolchain.binutil("gcov"), "--json-format", "--stdout", notes.name]
            report = sandbox.run_script(gcov, cwd=notes.parent, trust=kernel.trust)
            for file in json.loads(report)["files"]:
                source = os.path.normpath(file["file"]).removeprefix("../")
                runs.update({(source, row["line_number"]): row["count"] for row in file["lines"]})
    return dict(runs)


def judge(step: Step, lines: Sequence[AddedLine], runs: Runs) -> Check | None:
    """Also enter the counts in the patch's review. None if the patch has no line of code."""
    own = [line for line in lines if line.step is step]
    code = {line: runs[line.file, line.line] for line in own if (line.file, line.line) in runs}
    for line, count in code.items():
        step.review.coverage.setdefault(line.own_file, {})[line.own_line] = count

    measured = {file for file, _ in runs}
    unseen = {at.own_file for at in own if at.file.endswith(".c") and at.file not in measured}
    findings = [
        Finding("no test runs this", at.own_file, at.own_line) for at in code if not code[at]
    ]
    reason = f"{len(code) - len(findings)} of {len(code)} added lines of code ran"
    findings += [Finding("this file was not measured", file) for file in sorted(unseen)]
    if not code and not unseen:
        return None
    if not code:
        reason = "none of its lines is code in a measured file"
    return Check(NAME, Status.WARNED if findings else Status.PASSED, reason, tuple(findings))


def untested_patches(
    steps: Sequence[Step], lines: Sequence[AddedLine], coverage: Coverage
) -> list[Step]:
    """Those that add code, none of which a test has run. What runs only at boot does not count."""
    tree, tested = steps[-1].after, {line.step for line in lines if coverage.run_by_tests(line)}
    files = {line.file for line in lines}
    code = {file: code_lines(file, tree.repo.read(tree.id, file)) for file in files}
    with_code = {line.step for line in lines if line.line in code[line.file]}
    with_code |= {step for step in steps if step.files(".S", ".rs")}  # gcov sees neither.
    return [step for step in steps if step in with_code - tested]
