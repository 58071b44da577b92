"""Whether a patch applies."""

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result
from patchbed.source.drift import Mismatch


class Applies(Check[Patch]):
    name = "applies"
    stage = Stage.APPLY
    needs_tree = False

    def run(self, patch: Patch, context: Context) -> Result:
        submission = context.submission
        if patch.commit and patch.before.id == patch.after.id:
            return Result.not_run("applying it changed no file", at_fault=None)
        if patch.drift:
            moved = (_moved(hunk, patch) for hunk in patch.drift.hunks)
            return Result.warned(f"it applies only {patch.drift.means}", moved)
        if patch.commit or not submission.conflict:
            return Result.passed("it applies")
        if patch.number > len(submission.applied) + 1:
            raise context.unapplied()
        if submission.has_that_patch:
            return Result.not_run("it is already applied", at_fault=Culprit.BASE)
        rejected = [_rejected(hunk) for hunk in submission.mismatches if not hunk.fuzz]
        hunks = rejected or list(map(Finding, submission.conflict.places))
        if submission.below.missing:
            reason = "it does not apply without its prerequisites"
            return Result.not_run(reason, hunks, at_fault=Culprit.BASE)
        if submission.is_part:
            reason = "it does not apply without the patches that were left out, if it needs them"
            return Result.not_run(reason, hunks, at_fault=None)
        return Result.failed("it does not apply", hunks)


def _rejected(hunk: Mismatch) -> Finding:
    text = f"hunk #{hunk.number} does not apply"
    text += ", and with less context it would fit in several places" if hunk.is_ambiguous else ""
    return Finding(f"{text}\n{_difference(hunk)}", hunk.file, hunk.line)


def _moved(hunk: Mismatch, patch: Patch) -> Finding:
    """Put it on the added line that is nearest to the difference."""
    added = (line for file, line in patch.added if file == hunk.file)
    line = min(added, key=lambda line: abs(line - hunk.found_at), default=0)
    text = f"the context of hunk #{hunk.number} has changed\n{_difference(hunk)}"
    return Finding(text, hunk.file, line)


def _difference(hunk: Mismatch) -> str:
    theirs = "the file ends before that"
    if hunk.found is not None:
        theirs = f"line {hunk.found_at} of the tree is: {hunk.found.strip() or '(empty)'}"
    return f"the patch expects: {hunk.expected.strip() or '(an empty line)'}\n{theirs}"


CHECK = Applies()
