"""The tree that one series is applied to: its base, and whatever it stacks on."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.kbuild import request
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import patch, prerequisites, series, stacking
from patchbed.source.apply import apply, contains
from patchbed.source.bases import names
from patchbed.source.editions import Edition
from patchbed.source.history import History
from patchbed.source.prerequisites import Prerequisite
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.workspace import Workspace


@dataclass(frozen=True)
class SeriesBase:
    tree: Tree
    stack: list[Series]  # what is in the tree, and then the series itself
    source: str  # An absolute path or a URL. Empty for a tarball.
    ref: str
    remark: str  # says whether this is the series' base-commit, if it has one
    declared_commit: str = ""  # that base-commit
    missing: Sequence[Prerequisite] = ()  # what it declares, and no series of the stack has
    edition: Edition | None = None  # of the shipped series in the stack
    commit: str = ""  # of the source, if that is a clone
    is_modified: bool = False  # The source's files are not those of that commit.

    @property
    def is_guessed(self) -> bool:
        """Whether a series that came by mail may have been written for another tree."""
        is_declared = self.declared_commit and self.commit.startswith(self.declared_commit)
        return self.stack[-1].imported and (self.is_modified or not is_declared)


def find(
    workspace: Workspace,
    one: Series,
    wanted: BuildSettings,
    progress: Progress,
    *,
    declared: bool,
    guess: bool = False,
    edition: Edition | None = None,
    lane: str = "",
) -> SeriesBase:
    """With `declared`, prefer the series' base-commit, if the source has it.

    With `guess`, the next best is a commit that has the very files which the patches change, and
    an imported series below it is left out if the base has that.

    Shipped series below it come from `edition`, or else from the one that it was made on.
    `lane` is as for Repo.
    """
    available = series.available(workspace) | {one.name: one}
    stack = series.select(available, [one.name])
    release = None if wanted.source else request.base_tree(workspace, wanted, progress)
    version = release.base if release else names.branch(wanted.base) or BuildSettings.base
    base, remark, commit = None, "", ""
    if declared and (commit := _base_commit(one, version)):
        base = _at(workspace, commit, wanted, progress)
        remark = f"on its base-commit {commit[:12]}"
        if not base:
            lacking = wanted.source or f"the tarball of {wanted.base}"
            remark = f"not on its base-commit {commit[:12]}, which {lacking} does not have"
        progress.say(f"taking {one.name} {remark}")
    history = History.of(wanted.source, wanted.ref) if guess and not (base or stack[1:]) else None
    if history and (guessed := history.base_of(map(patch.content, one.patches(version)))):
        base = _at(workspace, guessed, wanted, progress)
    if history and base:
        remark = f"on {base.commit[:12]}, which has the files that its diffs were made from"
        progress.say(f"taking {one.name} {remark}")
    base = base or release or request.base_tree(workspace, wanted, progress)
    base = dataclasses.replace(base, repo=base.repo.in_lane(lane))

    folder = Path(wanted.source).expanduser()
    source = str(folder.resolve()) if wanted.source and folder.exists() else wanted.source
    if edition:
        matched = stacking.on_edition(workspace, stack, edition)
    else:
        matched = stacking.match(workspace, stack, base, progress)
    stack = matched.series
    missing = prerequisites.lacking(stack, base.base)
    for merged in [s for s in stack[:-1] if guess and s.imported and contains(base, s, progress)]:
        progress.say(f"the base has {merged.name} already")
        stack.remove(merged)
    tree = apply(base, stack[:-1], progress)
    found = SeriesBase(tree, stack, source, base.commit, remark, commit, missing, matched.edition)
    if base.commit or not (checkout := History.of(source, "")):
        return dataclasses.replace(found, commit=base.commit)
    head, files = checkout.commit_and_tree()
    files = base.repo.recall(head) or files if head else ""  # A SHA-256 clone has other ids.
    return dataclasses.replace(found, commit=head, is_modified=bool(head) and files != base.id)


def _at(
    workspace: Workspace, commit: str, wanted: BuildSettings, progress: Progress
) -> Tree | None:
    if not wanted.source:
        return None
    try:
        return request.base_tree(workspace, dataclasses.replace(wanted, ref=commit), progress)
    except BadInput:
        return None


def _base_commit(one: Series, base: str) -> str:
    """From series.toml, or else where `git format-patch --base` puts it."""
    files = [*filter(None, [one.cover(base)]), *one.patches(base)]
    mails = map(patch.content, files)
    return one.base_commit or next(filter(None, map(patch.base_commit, mails)), "")
