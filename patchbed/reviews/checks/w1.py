"""Which warnings of `make W=1` are new in the files that a patch touches."""

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.compiling.linting import W1, Output
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted


class ExtraWarnings(Check[Patch]):
    name = W1
    stage = Stage.LINT
    rank = 1

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it changes C files" if patch.kernel_files(".c", ".h") else None

    def run(self, patch: Patch, context: Context) -> Result:
        evidence = context.compiled(patch)
        if not (after := evidence.after.outputs.get(W1)):
            return Result.moot("the build compiles none of its files")
        new = diagnostics.new(evidence.before.outputs.get(W1, Output([])).lines, after.lines)
        if errors := diagnostics.errors(new):
            reason = "with the patch, make W=1 stops at an error"
            return Result.not_run(reason, errors, at_fault=Culprit.SERIES)
        if old := diagnostics.errors(diagnostics.parse(after.lines)):
            reason = "make W=1 stops at an error, as it does without the patch"
            return Result.not_run(reason, old, at_fault=Culprit.BASE)
        if after.error:
            return Result.not_run("make W=1 failed", [Finding(after.error)])
        if new := context.unreported(patch, new, "warnings"):
            return Result.warned(counted(len(new), "new warning"), new)
        return Result.passed("no new warning")


CHECK = ExtraWarnings()
