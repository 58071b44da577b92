"""Hunting a flake: one suite, many times."""

import shutil
from dataclasses import dataclass

from patchbed.errors import GuestLost
from patchbed.kbuild.kernel import Kernel
from patchbed.runs import verdict
from patchbed.runs.report import Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.runs.verdict import Verdict


@dataclass(frozen=True)
class Repeated:
    runs: int
    failures: dict[int, Verdict]  # by the run's number, from 1
    report: Report  # of the first run that failed, or else of the last one

    @property
    def verdict(self) -> Verdict:
        if not self.failures:
            return Verdict(0, f"none of {self.runs} runs failed: {verdict.of(self.report).summary}")
        number, first = next(iter(self.failures.items()))
        lost = (one.status for one in self.failures.values() if one.status == GuestLost.status)
        summary = f"{len(self.failures)} of {self.runs} runs failed. Run {number}: {first.summary}"
        return Verdict(next(lost, first.status), summary)


def repeated(runner: Runner, suite: Suite, kernel: Kernel, times: int) -> Repeated:
    """The results folder keeps the first failure. Later ones get run-N/ in it."""
    failures: dict[int, Verdict] = {}
    for number in range(1, times + 1):
        runner.progress.say(f"run {number} of {times}, with {len(failures)} failed so far")
        this = runner.labelled(f"run-{number}") if failures else runner
        report = this.run(suite, kernel)
        if not failures:
            shown = report
        if not (result := verdict.of(report)).ok:
            failures[number] = result
        elif failures and this.results:
            shutil.rmtree(this.results)
    return Repeated(times, failures, shown)
