"""What can be bisected: the patches of a series, or a range of a repository's commits."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.kbuild.series_base import SeriesBase
from patchbed.progress import Progress
from patchbed.source import bisection, commits, origin
from patchbed.source.apply import apply, labelled
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.trust import Sandboxing, Trust


@dataclass(frozen=True)
class History:
    git_dir: Path  # It has the commits, and is only ever read.
    good: str
    bad: str
    tree_at: Callable[[str], Tree]  # by commit
    names: Mapping[str, str] = field(default_factory=dict)  # by commit, where its id means nothing


def of_series(below: SeriesBase, good_patch: int, progress: Progress) -> History:
    series, base, repo = below.stack[-1], below.tree, below.tree.repo
    with repo.locked(progress):
        patches = commits.patches(repo, series, base.base)
        root = commits.root(repo, base.id, base.origin)
        chain = [root, *commits.chain(repo, root, patches, onto=base.origin)]
    if good_patch >= len(patches):
        raise BadInput(f"--good-patch must be below {len(patches)}, the last of {series.name}")

    def tree_at(commit: str) -> Tree:
        tree = labelled(base, commits.tree_of(repo, commit), [series])
        # The base goes by the series' name too, or the series' tests would be left out there.
        return dataclasses.replace(base, series=tree.series) if commit == root else tree

    names = {commit: f"{number}/{len(patches)}" for number, commit in enumerate(chain)}
    return History(repo.git_dir, chain[good_patch], chain[-1], tree_at, names | {root: "base"})


def of_range(
    folder: str,
    good: str,
    bad: str,
    stack: Sequence[Series],
    progress: Progress,
    sandboxing: Sandboxing,
) -> History:
    """The series are applied to each commit."""
    if not (path := Path(folder).expanduser().resolve()).is_dir():
        raise BadInput(f"--source {folder} is not a directory. A range needs a clone.")
    git_dir, first, last = bisection.resolve_range(path, good, bad)

    def tree_at(commit: str) -> Tree:
        tree = origin.from_user(str(path), commit, progress, sandboxing)
        # The whole range is one stranger's, so each step can go on from the last one's objects.
        trust = Trust.of_source(sandboxing, last)
        return apply(dataclasses.replace(tree, trust=trust), stack, progress)

    return History(git_dir, first, last, tree_at)
