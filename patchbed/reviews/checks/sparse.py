"""Which of sparse's warnings are new in the files that a patch touches."""

from patchbed.kbuild import tree_tools
from patchbed.reviews import tools
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.compiling.linting import SPARSE, W1, Output
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.workspace import PROGRAM


class Sparse(Check[Patch]):
    name = SPARSE
    stage = Stage.LINT
    rank = 2

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it changes C files" if patch.kernel_files(".c", ".h") else None

    def run(self, patch: Patch, context: Context) -> Result:
        evidence = context.compiled(patch)
        if not (compiler := evidence.after.outputs.get(W1)):
            return Result.moot("the build compiles none of its files")
        if compiler.error:
            first = (one for one in context.results if (one.check, one.patch) == (W1, patch.number))
            at_fault = next((one.at_fault for one in first), None)
            return Result.not_run("sparse needs the files to compile with W=1", at_fault=at_fault)
        sparse = tree_tools.sparse(patch.after, context.builder.debian, context.progress)
        tools.require(sparse.program, patch.after.trust, folder=sparse.folder)

        before, after = (
            evidence.before.outputs.get(SPARSE, Output([])),
            evidence.after.outputs.get(SPARSE),
        )
        if not after:
            return Result.not_run("sparse does not start", advice=f"Run: {PROGRAM} doctor")
        if after.error:
            return Result.not_run("sparse failed", [Finding(after.error)])
        if before.ran_sparse and not after.ran_sparse:
            reason = "with the patch, kbuild no longer runs sparse"
            return Result.not_run(reason, at_fault=Culprit.SERIES)
        if not after.ran_sparse:
            advice = "The tree may need a newer version of it."
            return Result.not_run("kbuild did not run sparse", advice=advice)
        if new := context.unreported(patch, diagnostics.new(before.lines, after.lines), "warnings"):
            return Result.warned(counted(len(new), "new warning"), new)
        return Result.passed("no new warning")


CHECK = Sparse()
