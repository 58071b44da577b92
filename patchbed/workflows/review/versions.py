"""What has changed since a series' previous version."""

from collections.abc import Sequence

from patchbed.errors import BadInput
from patchbed.progress import Progress
from patchbed.source import commits
from patchbed.source.series import Series
from patchbed.workflows.review.model import Check, Review, Status
from patchbed.workflows.review.step import Step

NAME = "range-diff"


def compare(result: Review, previous: Series, steps: Sequence[Step], progress: Progress) -> None:
    base, repo = steps[0].before, steps[0].before.repo
    result.previous_version = previous.version
    try:
        with repo.locked(progress):
            root = commits.root(repo, base.id, "base")
            patches = commits.patches(repo, previous, base.base)
            *_, old = commits.chain(repo, root, patches, onto=base.origin)
    except BadInput:
        reason = f"v{previous.version} does not apply to this base, so it was not compared"
        result.checks.append(Check(NAME, Status.WARNED, reason))
        return
    result.range_diff = commits.range_diff(repo, root, old, steps[-1].commit)
    result.checks.append(Check(NAME, Status.PASSED, f"compared with v{previous.version}"))
