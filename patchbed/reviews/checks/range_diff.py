"""What has changed since the series' previous version."""

from dataclasses import replace

from patchbed.errors import BadInput
from patchbed.reviews.check import Check, Scope
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result
from patchbed.source import commits


class RangeDiff(Check[Submission]):
    name = "range-diff"
    scope = Scope.SERIES

    def why(self, submission: Submission, plan: Plan) -> str | None:
        previous = not (submission.conflict or submission.is_part) and submission.series.previous
        return f"v{previous.version} is stored with it" if previous else None

    def run(self, submission: Submission, context: Context) -> Result:
        base, repo, previous = submission.base, submission.base.repo, submission.series.previous
        assert previous
        try:
            with repo.locked(context.progress):
                root = commits.root(repo, base.id, "base")
                patches = commits.patches(repo, previous, base.base)
                *_, old = commits.chain(repo, root, patches, onto=base.origin)
        except BadInput:
            reason = f"v{previous.version} does not apply to this base, so it was not compared"
            return Result.warned(reason).for_reviewer()
        text = commits.range_diff(repo, root, old, submission.patches[-1].commit)
        if not text:  # Even a patch that is the same gets a line.
            return Result.not_run("git range-diff printed nothing")
        return replace(Result.passed(f"compared with v{previous.version}"), range_diff=text)


CHECK = RangeDiff()
