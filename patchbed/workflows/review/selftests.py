"""The BPF selftests that a series adds or touches, with it and without it."""

from collections.abc import Sequence

from patchbed.build.builder import Builder
from patchbed.errors import Error
from patchbed.suites.guest_tests.rig import Rig
from patchbed.suites.selftests.bpf import Bpf
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.suites.selftests.catalogue import BPF, Catalogue
from patchbed.suites.selftests.compare import Change, Comparison, compare
from patchbed.suites.selftests.needs import FOLDER
from patchbed.suites.selftests.run import Runner
from patchbed.workflows.review.model import Check, Finding, Status
from patchbed.workflows.review.step import Step

NAME = "selftests"
UNREMARKABLE = Change.SAME, Change.NEW, Change.FIXED


def touched(steps: Sequence[Step]) -> list[str]:
    before, after = steps[0].before, steps[-1].after
    names = after.repo.changed_files(before.id, after.id)
    return [name for name in names if name.startswith(f"{FOLDER}/")]


def check(steps: Sequence[Step], builder: Builder, lenient: Builder, rig: Rig) -> Check:
    base = SelftestBuilder.beside(builder, lenient.build(steps[0].before))
    patched = SelftestBuilder.beside(builder, builder.build(steps[-1].after))
    try:
        suite = Bpf(patched)
        if not (tests := dict.fromkeys(suite.made_of(touched(steps)), ())):
            return Check(
                NAME, Status.NOT_RUN, "no test of test_progs is made of the files it touches"
            )
        with rig.trial(patched.kernel, NAME):
            runner = Runner(rig.workspace, rig.settings, rig.workspace.results)
            return judge(compare(runner, Catalogue.of(base), Catalogue(patched, BPF, suite), tests))
    except Error as error:
        return Check(NAME, Status.NOT_RUN, str(error).splitlines()[0])


def judge(comparison: Comparison) -> Check:
    rows = [row for row in comparison.rows if row.change not in UNREMARKABLE]
    findings = tuple(Finding(f"{row.name} is {row.change}. {row.reason}".strip()) for row in rows)
    if any(row.change.blames for row in rows):
        status = Status.FAILED
    elif not comparison.after.passed:
        status = Status.NOT_RUN
    else:
        status = Status.WARNED if rows else Status.PASSED
    return Check(NAME, status, f"{comparison.after}: {comparison}", findings)
