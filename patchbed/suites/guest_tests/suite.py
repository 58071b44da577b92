"""The guest tests as a suite: pytest runs them in a process of its own."""

import contextlib
import glob
import math
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, process, python, state
from patchbed.errors import BadInput, CheckFailed, HostError
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.runs.results import PYTEST_LOG
from patchbed.runs.runner import Runner
from patchbed.runs.session import Session
from patchbed.runs.suite import Suite
from patchbed.settings import VmSettings
from patchbed.suites.guest_tests.job import BOOTING, FINDINGS, JOB, Findings, Job
from patchbed.workspace import Workspace

# pytest's exit statuses
PASSED, FAILED, INTERRUPTED, BROKE, MISUSED, FOUND_NOTHING = range(6)


@dataclass
class GuestTests(Suite):
    workspace: Workspace
    arguments: Sequence[str] = ()  # for pytest
    quiet: bool = False  # If so, pytest's output goes to pytest.log among the results.
    name: str = "pytest"

    @property
    def choice(self) -> object:
        return self.name, list(self.arguments)

    def guest_settings(self, kernel: Kernel, settings: VmSettings) -> VmSettings:
        Build.of(kernel, needed_by="a guest test")
        return settings

    def run_all(self, runner: Runner, session: Session) -> None:
        """Run pytest, which starts and collects its tests while the guest boots."""
        job = Job(
            Build.of(session.kernel, needed_by="a guest test"),
            runner.settings,
            runner.state,
            runner.results,
            only=None if session.only is None else list(session.only),
            done=list(session.journal.tests),
            budget=None if math.isinf(session.budget) else session.seconds_left / runner.guests,
        )
        pytest, root = python.Pytest.of(self.workspace), self.workspace.root
        log = runner.results / PYTEST_LOG if self.quiet and runner.results else None

        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            state.save(Path(folder, JOB), job)
            output = None
            if log:
                log.parent.mkdir(parents=True, exist_ok=True)
                output = stack.enter_context(log.open("wb"))
            booting = stack.enter_context(contextlib.ExitStack())
            booting.enter_context(cache.locked(Path(folder, BOOTING)))
            command = [*pytest.command, *self._options(runner), f"--patchbed-job={folder}"]
            with process.spawn(
                command, cwd=root, env=pytest.env, stdout=output, stderr=output
            ) as p:
                runner.start_guest(session)
                booting.close()
                status = p.wait()
            found = state.load(Path(folder, FINDINGS), Findings) or Findings()

        session.choose([*session.journal.tests, *found.tests, *found.collected])  # as they ran
        session.leave_out(found.not_for_kernel)
        for case in found.tests.values():
            session.record(case, announce=self.quiet)  # Or else pytest has shown it.
        session.note(found.boot, found.after)
        # A lost guest would be the bigger news.
        if not any(case.outcome.lost for case in (found.boot, *found.tests.values(), found.after)):
            _require_a_whole_run(status, found, f"See {log}" if log else "See above")

    def _options(self, runner: Runner) -> list[str]:
        root, tests = self.workspace.root, shlex.quote(glob.escape(str(self.workspace.guest_tests)))
        spread = [f"--numprocesses={runner.guests}", "--dist=worksteal"]
        return [
            "--strict-markers",
            f"--rootdir={root}",
            f"--workspace={root}",
            f"--override-ini=cache_dir={runner.state / 'pytest-cache'}",
            f"--override-ini=testpaths={tests}",  # Unless the arguments name other tests.
            *(spread if runner.guests > 1 else []),
            *(["--exitfirst"] if runner.exitfirst else []),
            *self.arguments,
        ]


def _require_a_whole_run(status: int, found: Findings, hint: str) -> None:
    """Raise an error if pytest ended for a reason that the report does not show."""
    if status == MISUSED or found.error_status == BadInput.status:
        raise BadInput(f"pytest could not start the tests. {hint}")
    if status == BROKE or found.error_status:
        raise HostError(f"the tests could not be run. {hint}")
    if found.uncollected:
        raise CheckFailed(f"pytest could not load {found.uncollected[0]}. {hint}")
    failed = any(test.outcome.bad for test in found.tests.values())
    if status not in (PASSED, FOUND_NOTHING) and not failed:
        raise CheckFailed(f"pytest exited with {status}. {hint}")
    if found.tests and not found.finished:
        raise CheckFailed(f"pytest stopped before its last test. {hint}")
