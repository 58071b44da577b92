"""Which warnings of `make W=1` are new in the files that a patch touches."""

from dataclasses import replace

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.compiling.linting import W1, Output
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import judging, lint, showing
from patchbed.reviews.matrix.lint import Lint
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted


class ExtraWarnings(Check[Patch]):
    name = W1
    stage = Stage.VARIANTS
    rank = 7
    is_quick = True

    def why(self, patch: Patch, plan: Plan) -> str | None:
        applies = patch.kernel_files(".c", ".h") and judging.applies_to(patch)
        return "it changes C files" if applies else None

    def run(self, patch: Patch, context: Context) -> Result:
        linted = lint.of(patch, context)
        return judging.merged([replace(_judge(one), target=one.row.name) for one in linted])


def _judge(linted: Lint) -> Result:
    after, matrix = linted.after[W1], linted.matrix
    found = diagnostics.parse(after.lines)
    before = linted.before.get(W1, Output([])).lines if found else []
    new = diagnostics.new(before, after.lines)
    if errors := diagnostics.errors(new):
        reason = "with the patch, make W=1 stops at an error"
        return Result.not_run(reason, errors, at_fault=Culprit.SERIES)
    if old := diagnostics.errors(found):
        reason = "make W=1 stops at an error, as it does without the patch"
        return Result.not_run(reason, old, at_fault=Culprit.BASE)
    if after.error:
        return Result.not_run("make W=1 failed", [Finding(after.error)])
    if new := matrix.context.unreported(matrix.patch, new, *judging.COMPILERS):
        result, row = Result.warned(counted(len(new), "new warning"), new), linted.row
        return showing.in_row(matrix, row, result, "W=1", *row.objects, log=after.lines)
    return Result.passed("no new warning")


CHECK = ExtraWarnings()
