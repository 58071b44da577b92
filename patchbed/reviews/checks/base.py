"""Whether the tree builds without the series. If not, the review goes on: the series may fix it."""

from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result


class Base(Check[Submission]):
    name = "base"
    scope = Scope.SERIES
    stage = Stage.BASE

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "the series is compared with it" if plan.builds and submission.applied else None

    def run(self, submission: Submission, context: Context) -> Result:
        if context.plan.has_own_tests:
            context.base_kernel()  # These always run on it, and the series can start from it.
        else:
            context.shared_kernel()
        return Result.moot("the base builds")


CHECK = Base()
