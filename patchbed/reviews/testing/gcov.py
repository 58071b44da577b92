"""Which of a series' lines its tests run, from gcov in the guest."""

import contextlib
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed import sandbox
from patchbed.errors import HostError
from patchbed.guest import boot
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.reviews.patches import Patch, Submission, in_kernel
from patchbed.reviews.results import Passing
from patchbed.reviews.testing import ran
from patchbed.reviews.testing.passing import failure_on, target_for
from patchbed.reviews.testing.selftests import NEAREST
from patchbed.reviews.testing.touched import Touched, function_lines, is_test
from patchbed.runs.report import Case
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.suites.guest_tests.suite import GuestTests

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

NAME = "coverage"
Place = tuple[str, int]  # a file and a line
Runs = dict[Place, int]  # A line with no code is not in it.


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

    def run_by_tests(self, place: Place) -> bool:
        return self.total.get(place, 0) > self.at_boot.get(place, 0)


@dataclass(frozen=True)
class AddedLine:
    file: str  # as its patch leaves it
    number: int
    final: Place  # after the last patch


def added_lines(submission: Submission, patch: Patch) -> Iterator[AddedLine]:
    """Yield the lines that a patch adds to the kernel's C, and that later patches leave."""
    final = submission.whole.after
    for change in patch.changes:
        if in_kernel([change.path], ".c", ".h") and not is_test(final, change.path):
            for number in change.added:
                if place := submission.follow(patch, change.path, number):
                    yield AddedLine(change.path, number, place)


def measure(
    series: Patch,
    plain: Build,
    builder: Builder,
    runner: Runner,
    passing: Sequence[tuple[Suite, Passing]],
) -> Coverage:
    """Build the series' kernel again with its C files instrumented, and run the passing tests."""
    code = (file for file in series.kernel_files(".c") if not is_test(series.after, file))
    if not (objects := sorted(f"{file[:-1]}o" for file in code)):
        raise NotMeasurable("the series changes no C file, and only those are instrumented")
    if plain.llvm:
        raise NotMeasurable("only kernels built with gcc are measured")
    kernel = builder.build(target_for(plain, passing), plain.tree, profiled=objects)
    if not (kernel.path / "gcov").exists():
        raise NotMeasurable("kbuild instrumented none of its files. Is CONFIG_GCOV_KERNEL on?")

    builder.progress.say("running the tests for their coverage")
    runner, readings = runner.labelled(NAME), list[Runs]()

    def read(guest: "Guest") -> None:
        readings.append(_read(guest, kernel, runner.settings.run_timeout))

    def read_running() -> None:
        with contextlib.closing(boot.connect(runner.machine, kernel, runner.settings)) as guest:
            read(guest)

    def run(suite: Suite, tests: Passing) -> None:
        failure = failure_on(kernel, replace(runner, on_finish=read), suite, tests)
        ours = isinstance(suite, GuestTests)
        # A tree's test may just be flaky, or slower with the counters.
        if failure and (ours or failure.trouble):
            raise FailsInstrumented(failure)
        if ours:  # pytest has judged its guest, and left it up.
            read_running()

    read_running()
    nearest = [(suite, tests) for suite, tests in passing if tests.label.endswith(NEAREST)]
    for suite, tests in (one for one in passing if one not in nearest):
        run(suite, tests)
    # One at a time, which shows what each of them runs, and only while any can add to the verdict.
    for suite, tests in nearest:
        for test in tests.only or [case.name for case in tests.cases[1:-1]]:
            if _is_complete(series, _summed(readings)):
                break
            count = len(readings)
            run(suite, replace(tests, only=[test]))
            alone = _summed([readings[0], *readings[count:]])
            ran.remember(series.before, f"{suite.name}:{test}", _functions_run(series, alone))
    return _summed(readings)


def _summed(readings: Sequence[Runs]) -> Coverage:
    """The first is of a boot alone. Each later guest has counted a boot of its own."""
    at_boot, *later = readings
    total = {at: n + sum(max(0, one.get(at, 0) - n) for one in later) for at, n in at_boot.items()}
    return Coverage(total, at_boot)


def _functions_run(series: Patch, coverage: Coverage) -> dict[str, set[str]]:
    """Return the functions that the tests have run, in each file that was measured."""
    return {
        file: {
            name
            for name, lines in function_lines(series.read(file))
            if any(coverage.run_by_tests((file, line)) for line in lines)
        }
        for file in {file for file, _ in coverage.total} & {*series.files}
    }


def _is_complete(series: Patch, coverage: Coverage) -> bool:
    """Tell whether the tests have run each changed function, and every added line."""
    touched, functions = Touched.by(series), _functions_run(series, coverage)
    added = (place for place in series.added if place in coverage.total)
    return all(map(coverage.run_by_tests, added)) and all(
        names.issuperset(touched.functions(file)) for file, names in functions.items()
    )


def _read(guest: "Guest", kernel: Build, seconds: float) -> Runs:
    runs = Counter[Place]()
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
            if not report.strip():
                raise HostError(f"{gcov[0]} printed nothing for {notes.name}")
            for file in json.loads(report)["files"]:
                source = os.path.normpath(file["file"]).removeprefix("../")
                runs.update({(source, row["line_number"]): row["count"] for row in file["lines"]})
    return dict(runs)
