"""The kinds of test that tell a good kernel from a bad one. A crash or a warning is bad."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from patchbed.build.builder import Builder
from patchbed.build.kernel import Build
from patchbed.build.make import BuildFailed
from patchbed.errors import BadInput, GuestLost, HostError
from patchbed.guest import console
from patchbed.guest.machine import Machine
from patchbed.source.bisection import Mark
from patchbed.suites.guest_tests.rig import Rig
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.suites.selftests.catalogue import Catalogue
from patchbed.suites.selftests.results import Outcome
from patchbed.suites.selftests.run import Runner
from patchbed.workflows.bisect.search import Judge, Verdict

CANNOT_TELL = 125  # as for `git bisect run`


def guest_tests(rig: Rig) -> Judge:
    def judge(kernel: Build, label: str) -> Verdict:
        results = rig.test(kernel, label, "--exitfirst")
        if cause := results.broken():
            raise HostError(f"{cause}\nResults: {rig.evidence / label}")
        if failed := next((case for case in results.cases if case.outcome == "failed"), None):
            return Mark.BAD, f"{failed.name} fails: {failed.message}"
        if not results.passed:
            return Mark.SKIP, "no test ran"
        if results.error():
            return Mark.BAD, "the kernel reported trouble"
        return Mark.GOOD, f"{results.passed} passed"

    return judge


def selftests(rig: Rig, wanted: Sequence[str], builder: Builder) -> Judge:
    """Each commit is judged by its own copy of them."""

    def judge(kernel: Build, label: str) -> Verdict:
        catalogue = Catalogue.of(SelftestBuilder.beside(builder, kernel))
        with rig.trial(kernel, label):
            runner = Runner(rig.workspace, rig.settings, rig.workspace.results)
            try:
                results = runner.run(catalogue, catalogue.named(wanted))
            except (BadInput, BuildFailed) as error:
                return Mark.SKIP, str(error).splitlines()[0]
        if bad := next((case for case in results.cases if case.outcome.bad), None):
            mark = Mark.SKIP if bad.outcome == Outcome.UNBUILT else Mark.BAD
            return mark, f"{bad.name} {bad.outcome}: {bad.reason}"
        return Mark.GOOD if results.passed else Mark.SKIP, str(results)

    return judge


def command(rig: Rig, line: str, copy: Sequence[Path]) -> Judge:
    def run(kernel: Build) -> Verdict:
        with (
            rig.guest(kernel) as guest,
            guest.ssh.deadline(rig.settings.run_timeout, "the command"),
            (rig.workspace.results / "output.log").open("wb") as log,
        ):
            status = guest.stream(line, log.write, log.write, copy=copy)
            if reports := console.reports(guest.new_log()):
                return Mark.BAD, f"the kernel reported {reports[0].headline}"
        mark = {0: Mark.GOOD, CANNOT_TELL: Mark.SKIP}.get(status, Mark.BAD)
        return mark, f"the command exits with {status}"

    def judge(kernel: Build, label: str) -> Verdict:
        with rig.trial(kernel, label):
            try:
                verdict = run(kernel)
            except GuestLost as error:
                verdict = Mark.BAD, str(error).splitlines()[0]
            shutil.copy(Machine(rig.workspace.vm).console, rig.workspace.results)
        return verdict

    return judge
