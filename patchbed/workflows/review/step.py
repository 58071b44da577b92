"""One patch that has applied, with the trees before and after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from patchbed.kconfig.reach import PLAIN_PATH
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

    @property
    def cache_key(self) -> object:
        """The change counts, and not its message."""
        return self.before.id, self.after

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


def with_history(steps: Sequence[Step]) -> list[Step]:
    """The same, with trees that may go on in the sandbox where any of leading() has left off."""
    ids, base = (
        tuple(step.after.id for step in steps),
        [s.before.as_base_of(s.after) for s in steps[:1]],
    )
    trees = [*base, *(_trusted(step.after, aliases=ids) for step in steps)]
    return [replace(step, before=trees[n], after=trees[n + 1]) for n, step in enumerate(steps)]


def leading(steps: Sequence[Step]) -> Step:
    """The last of these, as if its series ended there.

    What is made from an imported series is filed under all of its patches, as any of them may
    have run. This is filed under the trees so far. It thus serves each series that begins with the
    same changes, and is made where no later patch has run.
    """
    step, base = steps[-1], steps[0].before
    if step.after.trust == base.trust:
        return step
    owners = *base.trust.strangers, *(one.after.id for one in steps)
    before, after = (
        tree if tree is base else _trusted(tree, strangers=owners, aliases=())
        for tree in (step.before, step.after)
    )
    return replace(step, before=before, after=after)


def _trusted(tree: Tree, **changes: Any) -> Tree:
    return replace(tree, trust=replace(tree.trust, **changes))


def added_lines(steps: Sequence[Step], kinds: Sequence[str] = (".c", ".h")) -> Iterator[AddedLine]:
    last, by_commit = steps[-1], {step.commit: step for step in steps}
    for file in whole(steps).files(*kinds):
        for found in commits.blame(last.after.repo, last.commit, file):
            if step := by_commit.get(found.commit):
                yield AddedLine(file, found.line, step, found.original_file, found.original_line)
