"""What can be bisected: the patches of a series, or a range of a repository's commits."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.kernel.ground import Ground
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.tree import commits, source
from patchbed.tree.apply import apply, labelled
from patchbed.tree.series import Series
from patchbed.tree.source import Tree


@dataclass(frozen=True)
class History:
    git_dir: Path  # It has the commits, and is only ever read.
    good: str
    bad: str
    tree_at: Callable[[str], Tree]  # by commit
    names: Mapping[str, str] = field(default_factory=dict)  # by commit, where its id means nothing


def of_series(ground: Ground, good_patch: int, progress: Progress) -> History:
    series, base, repo = ground.stack[-1], ground.tree, ground.tree.repo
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
    folder: str, good: str, bad: str, stack: Sequence[Series], progress: Progress
) -> History:
    """The series are applied to each commit."""
    if not (path := Path(folder).expanduser().resolve()).is_dir():
        raise BadInput(f"--source {folder} is no folder. A range needs a clone, for its history.")
    first, last = source.resolve(path, good), source.resolve(path, bad)
    try:
        source.ask(path, "merge-base", "--is-ancestor", first, last)
    except CommandFailed:
        raise BadInput(f"--good {good} is no ancestor of --bad {bad}") from None
    if first == last:
        raise BadInput(f"--good {good} and --bad {bad} are one commit")

    def tree_at(commit: str) -> Tree:
        return apply(source.from_user(str(path), commit, progress), stack, progress)

    git_dir = path / source.ask(path, "rev-parse", "--git-common-dir").removesuffix("\n")
    return History(git_dir, first, last, tree_at)
