"""Running the guest tests, and what came of it."""

import glob
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from patchbed import process
from patchbed.errors import BadInput, CheckFailed, Error, GuestLost, HostError
from patchbed.workspace import Workspace

# On a test that an Error ended: its exit status. pytest's own statuses mean other things.
STATUS_PROPERTY = "patchbed_status"
GUARD_PROPERTY = "patchbed_guard"
PYTEST_BROKE, PYTEST_MISUSED, PYTEST_FOUND_NOTHING = 3, 4, 5


@dataclass(frozen=True)
class Case:
    name: str
    outcome: str  # passed, failed or skipped
    message: str  # the first line of why
    guard: bool
    status: int  # of the Error that ended it, if one did

    @classmethod
    def read(cls, case: ElementTree.Element) -> "Case":
        failures = [*case.iter("failure"), *case.iter("error")]
        why = next(iter([*failures, *case.iter("skipped")]), None)
        properties = [(p.attrib["name"], p.attrib["value"]) for p in case.iter("property")]
        return cls(
            name=f"{case.get('classname', '').rpartition('.')[2]}::{case.get('name')}",
            outcome="failed" if failures else "passed" if why is None else "skipped",
            message="" if why is None else why.get("message", "").partition("\n")[0],
            guard=GUARD_PROPERTY in dict(properties),
            status=max((int(v) for name, v in properties if name == STATUS_PROPERTY), default=0),
        )


@dataclass(frozen=True)
class Results:
    junit: Path
    pytest_status: int
    cases: tuple[Case, ...]

    @classmethod
    def read(cls, junit: Path, pytest_status: int) -> "Results":
        cases = ElementTree.parse(junit).iter("testcase") if junit.exists() else ()
        return cls(junit, pytest_status, tuple(map(Case.read, cases)))

    @property
    def passed(self) -> int:
        return self._count("passed")

    @property
    def failed(self) -> int:
        return self._count("failed")

    @property
    def skipped(self) -> int:
        return self._count("skipped")

    @property
    def worst_error(self) -> int:
        return max((case.status for case in self.cases), default=0)

    def broken(self) -> str | None:
        """Why this run says nothing about its kernel, if so."""
        ended = self.pytest_status in (0, 1, PYTEST_FOUND_NOTHING)
        if ended and not isinstance(self.error(), BadInput | HostError):
            return None
        causes = (case.message for case in self.cases if case.status == HostError.status)
        return next(causes, "pytest could not run the tests: see pytest.log among the results")

    def _count(self, outcome: str) -> int:
        return sum(case.outcome == outcome for case in self.cases)

    def error(self) -> Error | None:
        """Why this is not a success, unless it is."""
        where = f"Results: {self.junit.parent}"
        if self.worst_error == GuestLost.status:
            return GuestLost(f"the guest crashed or hung. {where}")
        if self.pytest_status == PYTEST_MISUSED or self.worst_error == BadInput.status:
            return BadInput("pytest could not start the tests, for the reason above")
        if self.pytest_status == PYTEST_BROKE or self.worst_error == HostError.status:
            return HostError(f"the tests could not be run, for the reason above. {where}")
        if self.failed:
            return CheckFailed(f"{self.failed} failed, {self.passed} passed. {where}")
        if self.pytest_status not in (0, PYTEST_FOUND_NOTHING):
            return CheckFailed(f"pytest exited with {self.pytest_status}. {where}")
        if not self.passed:
            what = f"all {self.skipped} tests were skipped" if self.skipped else "no test ran"
            return CheckFailed(f"{what}, which is not a success")
        return None


def run(
    workspace: Workspace, arguments: Sequence[str], *, output: IO[bytes] | None = None
) -> Results:
    """Run pytest in a process of its own. Its output is ours, unless it goes to `output`."""
    junit = workspace.results / "junit.xml"
    junit.unlink(missing_ok=True)
    tests = shlex.quote(glob.escape(str(workspace.guest_tests)))
    command = [
        *(sys.executable, "-m", "pytest", "--strict-markers"),
        f"--rootdir={workspace.root}",
        f"--workspace={workspace.root}",
        f"--workspace-state={workspace.state}",
        f"--junitxml={junit}",
        f"--override-ini=cache_dir={workspace.build / 'pytest-cache'}",
        f"--override-ini=testpaths={tests}",  # Unless the arguments name other tests.
        *arguments,
    ]
    with process.spawn(command, cwd=workspace.root, stdout=output, stderr=output) as pytest:
        return Results.read(junit, pytest.wait())
