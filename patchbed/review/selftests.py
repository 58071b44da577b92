"""The BPF selftests that a series adds or touches, with it and without it."""

from collections.abc import Sequence

from patchbed.errors import Error
from patchbed.kernel.build import Builder
from patchbed.review.model import Check, Finding, Status
from patchbed.review.step import Step
from patchbed.selftests.bpf import Bpf
from patchbed.selftests.catalogue import BPF, Catalogue
from patchbed.selftests.compare import Change, Comparison, compare
from patchbed.selftests.needs import FOLDER
from patchbed.selftests.run import Runner
from patchbed.selftests.workshop import Workshop
from patchbed.testing.rig import Rig

NAME = "selftests"
UNREMARKABLE = Change.SAME, Change.NEW, Change.FIXED


def touched(steps: Sequence[Step]) -> list[str]:
    before, after = steps[0].before, steps[-1].after
    names = after.repo.git(
        "diff-tree", "-r", "-z", "--name-only", before.id, after.id, "--", FOLDER
    )
    return names.split("\0")[:-1]


def check(steps: Sequence[Step], builder: Builder, lenient: Builder, rig: Rig) -> Check:
    base = Workshop.beside(builder, lenient.build(steps[0].before))
    patched = Workshop.beside(builder, builder.build(steps[-1].after))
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
