"""What checks pull from: tools, compiled patches, kernels and guests. Each is made once.

What cannot be had raises an exception, and obstacles.attempt() turns that into "not run".
"""

import dataclasses
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchbed import cache, process, sandbox
from patchbed.guest import boot_flags, checkers, kernel_log
from patchbed.kbuild.kernel import Build
from patchbed.reviews import journal, tools
from patchbed.reviews.check import Stage
from patchbed.reviews.kernels import Kernels, remembered
from patchbed.reviews.obstacles import Blocked, Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding, Passing, Result, Status
from patchbed.reviews.testing import gcov
from patchbed.runs.journal import Journal
from patchbed.runs.report import Report
from patchbed.runs.results import CONSOLE
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.source.tree import Tree
from patchbed.workspace import Workspace

EVIDENCE = "evidence"  # a folder among the results
ALL_REPORTED = "the kernel has reported a fault of each patch already"


@dataclass(eq=False)
class Context(Kernels):
    workspace: Workspace
    _runner: Runner
    results: list[Result] = field(default_factory=list)  # so far

    @remembered
    def once(self, work: Callable[..., Any], *arguments: Hashable) -> Any:
        """Return work(self, *arguments), which several checks may ask for."""
        return work(self, *arguments)

    @remembered
    def require_tool(self, name: str) -> None:
        tools.require(name, self.submission.whole.after.trust)

    def run_in(self, tree: Tree, command: process.Command, *, stdin: str = "") -> tuple[int, str]:
        """Run a program at the top of a tree, and return its status and all that it printed.

        For a stranger's tree, that is in the sandbox.
        """
        with tree.repo.locked(self.progress):
            self.builder.check_out(tree)
            return sandbox.attempt(command, cwd=tree.repo.checkout, trust=tree.trust, stdin=stdin)

    @remembered
    def runner(self) -> Runner:
        """Whoever wrote the series, its guests reach neither the network nor the user's files."""
        trust, arch = self.submission.whole.after.trust, self.target().arch.name
        settings = boot_flags.apply(
            Workspace(self.workspace.root), self._runner.settings, arch, trust
        ).isolated()
        if patches := self.building():
            settings = checkers.allowing_for(self.kernel(patches[-1]), settings)
        if modules := ",".join(self.modules()):
            self.progress.say(f"each boot loads {modules}")
            append = f"{settings.append} modules_load={modules}".lstrip()
            patience = 3 * settings.boot_timeout  # A module may test itself as it is loaded.
            settings = dataclasses.replace(settings, append=append, boot_timeout=patience)
        return dataclasses.replace(self._runner, settings=settings)

    @property
    def results_folder(self) -> Path:
        """It has a subfolder for each run in a guest."""
        assert self._runner.results
        return self._runner.results

    def keep(self, kind: str, text: str) -> str:
        """Save a config or a log among the results, and return its name there."""
        if not text:
            return ""
        file = self.results_folder / EVIDENCE / f"{cache.digest(text)[:8]}.{kind}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.fsencode(text.removesuffix("\n") + "\n"))
        return f"{EVIDENCE}/{file.name}"

    def has_run_guests(self) -> bool:
        """Tell whether the kernel of the whole series exists, and some guest has been started."""
        started = any(self.results_folder.glob(f"*/{CONSOLE}"))
        return started and self.submission.patches[-1] in self.building()

    def journal(self, label: str) -> Journal:
        """Return a journal for one run of a suite, which goes on if the review was cut short."""
        return Journal() if self._runner.settings.leaks else journal.of_run(self.workspace, label)

    @remembered
    def boot(self, patch: Patch) -> Report:
        kernel, is_last = self.kernel(patch), patch.number == patch.total
        self.progress.say("booting the series" if is_last else f"booting patch {patch.label}")
        return self.runner().labelled("boot" if is_last else f"boot-{patch.number}").boot(kernel)

    def booting_kernel(self) -> Build:
        """Return the kernel of the whole series, if tests can be run on it."""
        last = self.submission.patches[-1]
        was_chance = any(one.kernel and one.ok for one in self.results if one.check == "boot")
        if (boot := self.boot(last).boot).outcome.lost and not was_chance:
            self.require_no_failure("boot")
            booted = (one for one in self.results if one.check == "boot" and not one.ok)
            at_fault = next((one.at_fault for one in booted), None)
            raise Unavailable(f"the kernel does not boot: {boot.reason}", at_fault=at_fault)
        return self.kernel(last)

    def failures(self, *checks: str) -> list[Result]:
        return [one for one in self.results if one.check in checks and one.status is Status.FAILED]

    def require_no_failure(self, *checks: str, up_to: Patch | None = None) -> None:
        """Raise Blocked if any of these checks has put a failure on a patch."""
        patches = self.submission.patches[: up_to.number if up_to else None]
        failed = {result.patch for result in self.failures(*checks)}
        if culprits := [patch for patch in patches if patch.number in failed]:
            raise Blocked(culprits[-1])

    def tests_failed(self) -> bool:
        """Tell whether anything has failed in a guest so far."""
        return bool(self._failures_in_guests())

    def is_all_reported(self) -> bool:
        """Tell whether a kernel report has failed each patch, so that no search for one is due."""
        failures = self._failures_in_guests()
        reported = {r.patch for r in failures if any(kernel_log.scan(f.text) for f in r.findings)}
        return bool(reported) and reported.issuperset(self.plan.changing_code)

    def _failures_in_guests(self) -> list[Result]:
        return self.failures(*(task.check for task in self.plan.tasks if task.stage >= Stage.BOOT))

    @remembered
    def suite(self, label: str) -> Suite:
        chosen = next(one for one in self.plan.suites if one.label == label)
        return chosen.suite(self.builder, self.base_kernel, self.booting_kernel())

    def passing(self) -> Sequence[tuple[Suite, Passing]]:
        """Return the tests that have passed with the series so far."""
        found = (result.passing for result in self.results if result.passing)
        return [(self.suite(passing.label), passing) for passing in found]

    @remembered
    def coverage(self) -> gcov.Coverage:
        kernel, whole = self.booting_kernel(), self.submission.whole
        return gcov.measure(whole, kernel, self.builder, self.runner(), self.passing())

    def unreported(self, patch: Patch, findings: Sequence[Finding], *checks: str) -> list[Finding]:
        """Leave out the findings at whose place in a patch some checks have one already."""
        results = (one for one in self.results if one.patch == patch.number and one.check in checks)
        places = {(old.file, old.line) for one in results for old in one.findings if old.line}
        return [found for found in findings if (found.file, found.line) not in places]

    def stop(self) -> None:
        self._runner.stop()
