"""The tasks that give a verdict."""

import shlex
import shutil
import sys
import time
from typing import TYPE_CHECKING, Any

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import process
from patchbed.arch import ARCHES
from patchbed.errors import BadInput, CheckFailed, Error
from patchbed.guest.machine import Machine
from patchbed.tasks.base import task, vm_settings, whole_number, workspace
from patchbed.tasks.building import select
from patchbed.tasks.guests import connect
from patchbed.tasks.output import say, table

if TYPE_CHECKING:
    from patchbed.suites.guest_tests.results import Results


@task(
    k="run only the tests that match this pytest expression",
    exitfirst="stop at the first failure, and leave its guest up",
    pytest_args="more for pytest",
)
def test(c: Context, k: str = "", exitfirst: bool = False, pytest_args: str = "") -> None:
    """Run the guest tests, booting if need be."""
    try:
        arguments = [*["-k", k] * bool(k), *["-x"] * exitfirst, *shlex.split(pytest_args)]
    except ValueError as error:
        raise BadInput(f"--pytest-args: {error}") from None
    _insist(_run(c, arguments, guests=vm_settings(c).guests))


@task(records="how many records must arrive (default: 1000000)")
def stress(c: Context, records: str = "1000000") -> None:
    """Load the helpers from all CPUs, while events, programs and CPUs come and go."""
    tests = workspace(c).find("tests/stress")
    _insist(_run(c, [str(tests), "-rP", f"--records={whole_number('--records', records)}"]))


@task()
def check(c: Context) -> None:
    """Run all of patchbed's tests: on the host, on the patched kernel and on the unpatched one."""
    shipped: dict[str, Any] = {"source": "", "ref": "", "profile": "", "config": []}
    try:
        _pytest(c, "tests/host")
        select(c, **shipped, series="none")
        _insist(_run(c, []))
        select(c, **shipped, series="")
        _insist(_run(c, []))
        _pytest(c, "tests/system")
    finally:
        Machine(workspace(c).vm).stop()


@task(llvm="build with clang and lld")
def matrix(c: Context, llvm: bool = False) -> None:
    """Build and test every base on every architecture, and print one table."""
    from patchbed.build import request

    place = workspace(c)
    errors: list[Error] = []
    rows: list[tuple[object, ...]] = [
        ("base", "arch", "passed", "failed", "skipped", "seconds", "verdict")
    ]
    for base in request.bases(place):
        for arch in ARCHES:
            started = time.monotonic()
            counts: tuple[object, ...] = ("-", "-", "-")
            try:
                select(c, base=base, arch=arch, llvm=llvm, source="", ref="")
                results = _run(c, [])
                counts, error = (results.passed, results.failed, results.skipped), results.error()
                kept = place.build / "matrix" / f"{base}-{arch}"
                shutil.rmtree(kept, ignore_errors=True)
                shutil.copytree(place.results, kept, ignore=shutil.ignore_patterns("review"))
            except Error as failure:
                error = failure
                say(f"error: {error}")
            finally:
                Machine(place.vm).stop()
            errors += filter(None, [error])
            verdict = str(error).splitlines()[0].partition(". Results")[0] if error else "ok"
            rows.append((base, arch, *counts, round(time.monotonic() - started), verdict))
    table(rows)
    if errors:
        say(f"error: {len(errors)} of {len(rows) - 1} failed. Results: {place.build / 'matrix'}")
        raise Exit(code=max(error.status for error in errors))


def _run(c: Context, arguments: list[str], *, guests: int = 1) -> "Results":
    from patchbed.suites.guest_tests import provenance, results

    for stale in ("junit.xml", "console.log", *provenance.FILES):
        (workspace(c).results / stale).unlink(missing_ok=True)
    for folder in workspace(c).results.glob("guest-*"):
        shutil.rmtree(folder)
    spread = [f"--numprocesses={guests}", "--dist=worksteal"] * (guests > 1)
    with connect(c, clean=True):
        return results.run(workspace(c), [*spread, *arguments])


def _insist(results: "Results") -> None:
    if error := results.error():
        raise error
    say(f"{results.passed} passed, and the kernel log is clean. Results: {results.junit.parent}")


def _pytest(c: Context, folder: str) -> None:
    with process.spawn([sys.executable, "-m", "pytest", folder], cwd=workspace(c).root) as pytest:
        if pytest.wait():
            raise CheckFailed(f"the tests in {folder} failed")
