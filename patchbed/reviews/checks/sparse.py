"""Which of sparse's warnings are new in the files that a patch touches."""

from dataclasses import replace

from patchbed.kbuild import tree_tools
from patchbed.reviews import tools
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.compiling.linting import SPARSE, W1, Output
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import judging, lint, showing
from patchbed.reviews.matrix.lint import Lint
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.workspace import PROGRAM


class Sparse(Check[Patch]):
    name = SPARSE
    stage = Stage.VARIANTS
    rank = 8

    def why(self, patch: Patch, plan: Plan) -> str | None:
        applies = patch.kernel_files(".c", ".h") and judging.applies_to(patch)
        return "it changes C files" if applies else None

    def run(self, patch: Patch, context: Context) -> Result:
        if linted := [one for one in lint.of(patch, context) if one.with_sparse]:
            sparse = tree_tools.sparse(patch.after, context.builder.debian, context.progress)
            tools.require(sparse.program, patch.after.trust, folder=sparse.folder)
        return judging.merged([replace(_judge(one), target=one.row.name) for one in linted])


def _judge(linted: Lint) -> Result:
    patch, context = linted.matrix.patch, linted.matrix.context

    def before() -> Output:
        return linted.before.get(SPARSE, Output([]))

    if linted.after[W1].error:
        first = (one for one in context.results if (one.check, one.patch) == (W1, patch.number))
        at_fault = next((one.at_fault for one in first), None)
        return Result.not_run("sparse needs the files to compile with W=1", at_fault=at_fault)
    if not (after := linted.after.get(SPARSE)):
        return Result.not_run("sparse does not start", advice=f"Run: {PROGRAM} doctor")
    if after.error:
        return Result.not_run("sparse failed", [Finding(after.error)])
    if not after.ran_sparse:
        if before().ran_sparse:
            reason = "with the patch, kbuild no longer runs sparse"
            return Result.not_run(reason, at_fault=Culprit.SERIES)
        advice = "The tree may need a newer version of it."
        return Result.not_run("kbuild did not run sparse", advice=advice)
    new = diagnostics.new(before().lines, after.lines) if diagnostics.parse(after.lines) else []
    if new := context.unreported(patch, new, *judging.COMPILERS):
        result, row = Result.warned(counted(len(new), "new warning"), new), linted.row
        arguments = "C=2", *after.needed, *row.objects
        return showing.in_row(linted.matrix, row, result, *arguments, log=after.lines)
    return Result.passed("no new warning")


CHECK = Sparse()
