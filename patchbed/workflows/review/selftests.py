"""The BPF selftests that a series adds or touches, with it and without it."""

from collections.abc import Sequence

from patchbed.build.builder import Builder
from patchbed.build.kernel import Build
from patchbed.run.comparison import Change, Comparison
from patchbed.run.report import Outcome
from patchbed.run.runner import Runner
from patchbed.suites.selftests.bpf import Bpf
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.suites.selftests.needs import FOLDER
from patchbed.suites.selftests.suite import BPF, Selftests
from patchbed.workflows import compare
from patchbed.workflows.review.model import Check, Culprit, Finding, Status
from patchbed.workflows.review.step import Step

NAME = "selftests"
UNREMARKABLE = Change.SAME, Change.NEW, Change.FIXED


def touched(steps: Sequence[Step]) -> list[str]:
    before, after = steps[0].before, steps[-1].after
    names = after.repo.changed_files(before.id, after.id, deleted=False)
    return [name for name in names if name.startswith(f"{FOLDER}/")]


def check(
    files: Sequence[str], builder: Builder, runner: Runner, base: Build, patched: Build
) -> Check:
    if not (tests := Bpf(SelftestBuilder.beside(builder, patched)).made_of(files)):
        reason = "no test of test_progs uses the files that it touches there"
        if uncompiled := tuple(
            Finding("not compiled", f) for f in files if f.endswith((".c", ".h"))
        ):
            return Check(NAME, Status.NOT_RUN, reason, uncompiled, Culprit.HOST)
        return Check(NAME, Status.WARNED, reason)
    return judge(compare.run(runner.labelled(NAME), Selftests(builder, BPF, tests), base, patched))


def judge(comparison: Comparison) -> Check:
    rows = [row for row in comparison.rows if row.change not in UNREMARKABLE]
    findings = tuple(Finding(f"{row.name} is {row.change}. {row.reason}".strip()) for row in rows)
    reason = f"{comparison.after}: {comparison}"
    if comparison.blames_series:
        return Check(NAME, Status.FAILED, reason, findings, Culprit.SERIES)
    if any(test.outcome is Outcome.UNBUILT for test in comparison.after.tests):
        return Check(NAME, Status.NOT_RUN, reason, findings, Culprit.BASE)  # It is so on both.
    if not comparison.after.passed_in_guest:
        culprit = Culprit.BASE if comparison.after.worst.outcome.bad else Culprit.HOST
        return Check(NAME, Status.NOT_RUN, reason, findings, culprit)
    return Check(NAME, Status.WARNED if rows else Status.PASSED, reason, findings)
