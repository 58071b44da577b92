"""Editing a series as a git branch: which series, on which base, and moving it to another."""

import dataclasses
import shutil
from dataclasses import dataclass

from patchbed.errors import BadInput, unknown
from patchbed.kbuild import series_base
from patchbed.kbuild.series_base import SeriesBase
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import export, series, task_files, worktree
from patchbed.source.bases import names
from patchbed.source.bases.finder import BaseNotFound
from patchbed.source.export import Exported
from patchbed.source.series import Series
from patchbed.source.worktree import Base, Worktree
from patchbed.workspace import PROGRAM, Workspace


@dataclass(frozen=True)
class Editor:
    """One series and its tree under trees/, which need not exist yet."""

    workspace: Workspace
    series: Series
    tree: Worktree
    settings: BuildSettings  # the workspace's own, without any flags
    progress: Progress

    @classmethod
    def open(
        cls, workspace: Workspace, name: str, settings: BuildSettings, progress: Progress
    ) -> "Editor":
        """Without a name, take the series that is being edited. A shipped series is copied."""
        name = name or _being_edited(workspace)
        if name not in (available := series.available(workspace)):
            raise unknown("series", name, available)
        available[name].require_untracked()
        if not (own := workspace.patches / name).exists():
            progress.say(f"copying {available[name].path} to {own}")
            shutil.copytree(available[name].path, own)
        return cls(
            workspace, series.load(own), Worktree(workspace.trees / name), settings, progress
        )

    def edit(self, wanted: BuildSettings | None) -> None:
        """Check the series out on the wanted base, or else on the one that its tree has."""
        if wanted or not self.tree.exists():
            self._check_out(wanted or self.settings)
        elif work := self.tree.unexported():
            self.progress.say(f"keeping {self.tree.path}, which has {work}")
        else:
            self._update()

    def export(self, *, force: bool = False, renumber: bool = False) -> Exported:
        return export.export(self.tree, self.series, force=force, renumber=renumber)

    def rebase(self, wanted: BuildSettings, *, force: bool) -> Exported:
        """With `force`, replace the patches that the series has for the new kernel version."""
        new = series_base.find(self.workspace, self.series, wanted, self.progress, declared=False)
        task_files.refuse_in_base(new.tree, new.stack[:-1], new.source)
        if not self.tree.exists():
            self._check_out(self._present_base(wanted, new.tree.base))
        elif not self.tree.unexported():
            self._update_to_rebase()
        task_files.refuse_in_commits(self.tree, f"{self.tree.base().commit}..HEAD", self.series)
        onto = self._add_base(new, force=force)
        self.progress.say(f"rebasing onto {new.tree.origin}")
        self.tree.rebase(onto)
        return self.export()

    def _check_out(self, wanted: BuildSettings) -> None:
        below = series_base.find(self.workspace, self.series, wanted, self.progress, declared=True)
        task_files.refuse_in_base(below.tree, below.stack[:-1], below.source)
        self.tree.start(self.series, below.tree, below.source, below.ref, self.progress)

    def _update(self) -> None:
        """Bring the tree up to date with patches/, on the base that it has."""
        base = self.tree.base()
        same = dataclasses.replace(self.settings, base=base.name, refresh=False)
        self._check_out(dataclasses.replace(same, source=base.source, ref=base.ref))

    def _update_to_rebase(self) -> None:
        """A tree that has the present patches can be moved even off a base that is gone."""
        base = self.tree.base()
        try:
            self._update()
        except BaseNotFound as error:
            if base.patches_digest != worktree.patches_digest(self.series, base.folder):
                advice = f"To check the patches out on another base: {PROGRAM} edit --base NAME"
                raise error.advising(advice) from None
            self.progress.say(f"{base.name} is gone: taking {self.tree.path} as it stands")

    def _present_base(self, target: BuildSettings, version: str) -> BuildSettings:
        """The base that the series applies to before it moves to `target`, of that version."""
        if self.series.base_commit and target.source:
            return target  # _check_out() looks for the base-commit there.
        others = [base for base in self.series.bases if target.source or base != version]
        if names.branch(self.settings.base) in others or not others:
            return self.settings
        return dataclasses.replace(self.settings, base=others[-1], source="", ref="")

    def _add_base(self, new: SeriesBase, *, force: bool) -> Base:
        """Copy the new base into the tree. Another kernel version gets its own folder."""
        old, version = self.tree.base(), new.tree.base
        folder, digest = old.folder, old.patches_digest
        if version != old.version:
            if self.series.patches_in(version) and not force:
                raise BadInput(
                    f"{self.series.name} already has patches for {version}. "
                    "To replace them, add --force."
                )
            folder, digest = version, worktree.patches_digest(self.series, version)
        root = self.tree.add_root(new.tree, self.progress)
        pinned = new.tree.pinned
        return Base(root, version, new.source, new.ref, folder, digest, rebased=True, pinned=pinned)


def _being_edited(workspace: Workspace) -> str:
    trees = list(worktree.in_use(workspace.trees).values()) or worktree.find(workspace.trees)
    if len(trees) != 1:
        raise BadInput("say which series, with --series NAME")
    return trees[0].path.name
