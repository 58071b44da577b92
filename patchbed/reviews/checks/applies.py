"""Whether a patch applies."""

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result


class Applies(Check[Patch]):
    name = "applies"
    stage = Stage.APPLY

    def run(self, patch: Patch, context: Context) -> Result:
        submission = context.submission
        if patch.commit and patch.before.id == patch.after.id:
            return Result.not_run("applying it changed no file", at_fault=None)
        if patch.commit or not submission.conflict:
            return Result.passed("it applies")
        if patch.number > len(submission.applied) + 1:
            raise context.unapplied()
        if submission.has_that_patch:
            return Result.not_run("it is already applied", at_fault=Culprit.BASE)
        hunks = map(Finding, submission.conflict.places)
        if submission.below.missing:
            reason = "it does not apply without its prerequisites"
            return Result.not_run(reason, hunks, at_fault=Culprit.BASE)
        return Result.failed("it does not apply", hunks)


CHECK = Applies()
