"""Whether the plain build gives a new warning, in any file. That stops one with CONFIG_WERROR."""

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import showing
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result, counted


class Warnings(Check[Patch]):
    name = "warnings"
    stage = Stage.LINT

    def why(self, patch: Patch, plan: Plan) -> str | None:
        """A script or a table may generate code, so a file of any kind counts."""
        return "the build may read what it changes" if patch.number in plan.building else None

    def run(self, patch: Patch, context: Context) -> Result:
        evidence = context.compiled(patch)
        if evidence.warnings:
            result = Result.failed(
                counted(len(evidence.warnings), "new warning"), evidence.warnings
            )
            return showing.in_booted_config(context, patch, result, [])
        if evidence.uncompared:
            reason = "warnings in old code, which this config did not compile before the patch"
            return Result.warned(reason, evidence.uncompared).for_reviewer()
        if not evidence.objects:
            return Result.moot("the build compiles none of its files, and has no new warning")
        return Result.passed("no new warning in any file")


CHECK = Warnings()
