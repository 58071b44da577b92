"""Whether the series that this one declares it needs are at hand."""

from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result


class Prerequisites(Check[Submission]):
    name = "prerequisites"
    scope = Scope.SERIES
    stage = Stage.APPLY

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "it declares some that are not imported" if submission.below.missing else None

    def run(self, submission: Submission, context: Context) -> Result:
        findings = (Finding(str(one)) for one in submission.below.missing)
        reason = "it was reviewed without these, unless the base has them"
        return Result.warned(reason, findings, advice="Import the series that have them.")


CHECK = Prerequisites()
