"""One patch that has applied, with the trees before and after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from patchbed.build.reach import PLAIN_PATH
from patchbed.source import commits
from patchbed.source.tree import Tree
from patchbed.workflows.review.model import PatchReview

# These are not built into a kernel, whatever its config.
NOT_THE_KERNEL = ("Documentation/", "samples/", "scripts/", "tools/")


@dataclass(frozen=True, eq=False)
class Step:
    review: PatchReview
    commit: str
    before: Tree
    after: Tree

    def files(self, *suffixes: str) -> list[str]:
        """The kernel's files that the patch adds or changes, if make can be asked for them."""
        names = self.after.repo.changed_files(self.before.id, self.after.id, deleted=False)
        return [
            name
            for name in names
            if PLAIN_PATH.fullmatch(name)
            and name.endswith(suffixes)
            and not name.startswith(NOT_THE_KERNEL)
        ]


@dataclass(frozen=True, eq=False)
class AddedLine:
    """A line of the final tree. `own_file` and `own_line` are its place in `step`'s tree."""

    file: str
    line: int
    step: Step
    own_file: str
    own_line: int


def whole(steps: Sequence[Step]) -> Step:
    """All of them, as if they were one patch."""
    return replace(steps[-1], before=steps[0].before)


def added_lines(steps: Sequence[Step], kinds: Sequence[str] = (".c", ".h")) -> Iterator[AddedLine]:
    last, by_commit = steps[-1], {step.commit: step for step in steps}
    for file in whole(steps).files(*kinds):
        for found in commits.blame(last.after.repo, last.commit, file):
            if step := by_commit.get(found.commit):
                yield AddedLine(file, found.line, step, found.original_file, found.original_line)
