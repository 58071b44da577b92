"""The tasks that run a suite and give a verdict."""

import contextlib
import dataclasses
import functools
import shlex
import sys
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import json_output, process, python
from patchbed.arch import find as find_arch
from patchbed.errors import BadInput, CheckFailed
from patchbed.files import printable
from patchbed.guest.machine import Machine
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Kernel
from patchbed.tasks import running
from patchbed.tasks.base import build_settings, given, task, vm_settings, whole_number, workspace
from patchbed.tasks.building import select
from patchbed.tasks.output import say, table
from patchbed.tasks.running import ALLOW_REPORT, COMPARE, JSON, LEAKS, REPEAT

if TYPE_CHECKING:
    from patchbed.runs.journal import Journal
    from patchbed.runs.runner import Runner
    from patchbed.runs.suite import Suite

SUITE = "run this suite in place of the guest tests, such as smoke or one of suites/"


@task(
    repeatable=["allow_report"],
    k="run only the tests that match this pytest expression",
    exitfirst="stop at the first failure, and leave its guest up",
    pytest_args="more arguments for pytest",
    suite=SUITE,
    compare=COMPARE,
    repeat=REPEAT,
    leaks=LEAKS,
    allow_report=ALLOW_REPORT,
    json=JSON,
)
def test(
    c: Context,
    k: str = "",
    exitfirst: bool = False,
    pytest_args: str = "",
    suite: str = "",
    compare: bool = False,
    repeat: str = "",
    allow_report: list[str] | None = None,
    json: bool = False,
    leaks: bool | None = None,
) -> None:
    """Run the guest tests in a fresh guest."""
    from patchbed import suites
    from patchbed.suites.guest_tests.suite import GuestTests

    try:
        arguments = [*(["-k", k] if k else []), *shlex.split(pytest_args)]
    except ValueError as error:
        raise BadInput(f"--pytest-args: {error}") from None
    if suite and arguments:
        raise BadInput("-k and --pytest-args are for the guest tests, and not for --suite")
    if exitfirst and repeat:
        raise BadInput("--repeat replaces the guest that --exitfirst leaves up. Give one of them.")
    if exitfirst and compare:
        raise BadInput("--compare needs all the tests to run, so leave out --exitfirst")
    place = workspace(c)
    chosen = suites.find(suite, place) if suite else GuestTests(place, arguments, json or compare)
    kernel, runner = _selected(c, allow_report=allow_report, leaks=leaks)
    runner = dataclasses.replace(runner, guests=runner.settings.guests, exitfirst=exitfirst)
    run_suite(c, chosen, kernel, runner, compare=compare, repeat=repeat, json=json)


@task(
    repeatable=["allow_report"],
    records="how many records must arrive (default: 1000000)",
    allow_report=ALLOW_REPORT,
)
def stress(c: Context, records: str = "1000000", allow_report: list[str] | None = None) -> None:
    """Load the helpers from all CPUs, while events, programs and CPUs come and go."""
    from patchbed.suites.guest_tests.suite import GuestTests

    place, count = workspace(c), whole_number("--records", records)
    suite = GuestTests(place, [str(place.find("tests/stress")), "-rP", f"--records={count}"])
    run_suite(c, suite, *_selected(c, allow_report=allow_report))


@task(long="also run the slow tests, and the guest tests on the unpatched kernel")
def check(c: Context, long: bool = False) -> None:
    """Run patchbed's own tests: on the host, in the guest, and of its commands on real kernels."""
    shipped: dict[str, Any] = {"source": "", "ref": "", "profile": "", "config": [], "make": []}
    shipped["reach"] = []
    marks = [] if long else ["-m", "not long"]
    try:
        select(c, **shipped, series="")
        # A guest keeps only one core busy, so the host tests take the others meanwhile.
        with _pytest_meanwhile(c, "tests/host", "--numprocesses=auto", *marks):
            for series in ["none", ""] if long else [""]:
                select(c, **shipped, series=series)
                test(c)
            _pytest(c, "tests/system", *marks)
    finally:
        Machine(workspace(c).vm).stop_unless_in_use()


@task(
    repeatable=["base", "arch"],
    arch="an architecture; may be repeated (default: x86_64 and arm64)",
    base="a base, named as for build; may be repeated (default: those that the series have)",
    llvm="build with clang and lld",
)
def matrix(
    c: Context,
    base: list[str] | None = None,
    llvm: bool | None = None,
    arch: list[str] | None = None,
) -> None:
    """Build and test every base on every architecture, and print one table."""
    from patchbed.suites.guest_tests.suite import GuestTests
    from patchbed.workflows import matrix

    place = workspace(c)
    runner = running.runner_for(c, running.with_flags(vm_settings(c)), place.build / "matrix")
    wanted = build_settings(c, **given(llvm=llvm))
    arches = [find_arch(name).name for name in arch or ()]
    cells = list(matrix.run(place, wanted, runner, GuestTests(place), base or (), arches))

    words = "passed", "failed", "skipped"
    rows: list[tuple[object, ...]] = [("base", "arch", *words, "seconds", "verdict")]
    for cell in cells:
        counts = [cell.report.counts[word] if cell.report else "-" for word in words]
        summary = "ok" if cell.verdict.ok else printable(cell.verdict.summary)
        rows.append((cell.base, cell.arch, *counts, round(cell.seconds), summary))
    table(rows)
    if statuses := [cell.verdict.status for cell in cells if not cell.verdict.ok]:
        say(f"error: {len(statuses)} of {len(cells)} failed. Results: {runner.results}")
        raise Exit(code=max(statuses))


def run_suite(
    c: Context,
    suite: "Suite",
    kernel: Kernel,
    runner: "Runner",
    *,
    compare: bool = False,
    repeat: str = "",
    json: bool = False,
    journal: "Journal | None" = None,
) -> None:
    """Run it, show the report, and exit with its verdict."""
    from patchbed.runs import as_json, terminal
    from patchbed.workflows import testing

    if compare and repeat:
        raise BadInput("--compare reruns what differs by itself. Leave out --repeat or --compare.")
    times = whole_number("--repeat", repeat) if repeat else None
    kernel = running.kernel_for(c, suite, kernel)
    if not (compare or json):
        runner = dataclasses.replace(runner, on_case=running.show_case)
    builder = functools.partial(running.builder_for, c)
    tested = testing.run(
        runner, suite, kernel, builder, with_base=compare, times=times, journal=journal
    )
    report, comparison = tested.report, tested.comparison
    more = json_output.head(tested.verdict.ok, kernel.image) | tested.repeats

    if json:
        sys.stdout.writelines(as_json.pieces(report, comparison, **more))
        sys.stdout.flush()
    elif comparison:
        for line in terminal.changes(comparison):
            print(printable(line), flush=True)
    running.show_kernel_side(report)
    for line in testing.advice(report):
        say(line)
    running.conclude(tested.verdict, runner.results)


def _selected(c: Context, **flags: Any) -> "tuple[Kernel, Runner]":
    from patchbed.runs import results

    place = workspace(c)
    results.clear(place.results)  # They are stale even if there is no kernel to test.
    kernel = selection.selected(place)
    vm = running.guest_settings(c, kernel, **flags)
    return kernel, running.runner_for(c, vm, place.results)


@contextlib.contextmanager
def _pytest_meanwhile(c: Context, folder: str, *options: str) -> Iterator[None]:
    """Run pytest at a lower priority during a block. Wait for it then, and show what it printed."""
    pytest, root = python.Pytest.of(workspace(c)), workspace(c).root
    command = ["nice", "-n5", *pytest.command, folder, *options]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        process.spawn(command, cwd=root, env=pytest.env, stdout=log, stderr=log) as child,
    ):
        yield
        say(f"waiting for the tests in {folder}")
        status = child.wait()
        log.seek(0)
        print(log.read(), end="", flush=True)
    if status:
        raise CheckFailed(f"the tests in {folder} failed")


def _pytest(c: Context, folder: str, *options: str) -> None:
    pytest = python.Pytest.of(workspace(c))
    command = [*pytest.command, folder, *options]
    with process.spawn(command, cwd=workspace(c).root, env=pytest.env) as child:
        if child.wait():
            raise CheckFailed(f"the tests in {folder} failed")
