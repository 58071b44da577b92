"""Running the guest tests, and what came of it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from patchbed import process
from patchbed.errors import BadInput, CheckFailed, Error, GuestLost, HostError
from patchbed.workspace import Workspace

# On a test that an Error ended: its exit status. pytest's own statuses mean other things.
STATUS_PROPERTY = "patchbed_status"
PYTEST_BROKE, PYTEST_MISUSED, PYTEST_FOUND_NOTHING = 3, 4, 5


@dataclass(frozen=True)
class Results:
    junit: Path
    pytest_status: int
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    worst_error: int = 0

    @classmethod
    def read(cls, junit: Path, pytest_status: int) -> "Results":
        cases = list(ElementTree.parse(junit).iter("testcase")) if junit.exists() else []
        outcomes = [{child.tag for child in case} for case in cases]
        failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
        skipped = sum("skipped" in tags and not tags & {"failure", "error"} for tags in outcomes)
        errors = (p for case in cases for p in case.findall(f".//*[@name='{STATUS_PROPERTY}']"))
        worst = max((int(error.attrib["value"]) for error in errors), default=0)
        return cls(junit, pytest_status, len(cases) - failed - skipped, failed, skipped, worst)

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


def run(workspace: Workspace, arguments: Sequence[str]) -> Results:
    """Run pytest in a process of its own, with our output as its output."""
    junit = workspace.results / "junit.xml"
    junit.unlink(missing_ok=True)
    if not workspace.guest_tests.is_dir():
        raise CheckFailed(f"no test ran: there is no {workspace.guest_tests}")
    command = [
        *(sys.executable, "-m", "pytest", "--strict-markers"),
        f"--rootdir={workspace.root}",
        f"--workspace={workspace.root}",
        f"--junitxml={junit}",
        f"--override-ini=cache_dir={workspace.build / 'pytest-cache'}",
        "--override-ini=testpaths=tests/guest",  # Unless the arguments name other tests.
        *arguments,
    ]
    with process.spawn(command, cwd=workspace.root) as pytest:
        return Results.read(junit, pytest.wait())
