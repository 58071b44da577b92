"""Editing a series as a git branch: which series, on which base, and moving it to another."""

import dataclasses
import shutil
from contextlib import suppress
from dataclasses import dataclass

from patchbed.errors import BadInput, Error, unknown
from patchbed.kbuild import request, series_base
from patchbed.kbuild.series_base import SeriesBase
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import editions, export, series, stacking, task_files, worktree
from patchbed.source.bases import names
from patchbed.source.bases.finder import BaseNotFound
from patchbed.source.editions import Edition
from patchbed.source.export import Exported
from patchbed.source.patch import Conflict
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
            original = available[name]
            if original.shipped:
                edition = _edition_to_copy(workspace, name, settings, progress)
                editions.keep(workspace, edition)
                editions.forget_use(workspace, name)
                original = series.of_edition(edition).get(name, original)
            progress.say(f"copying {original.path} to {own}")
            shutil.copytree(original.path, own)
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
            self._check_out(self._tree_settings())

    def export(self, *, force: bool = False, renumber: bool = False) -> Exported:
        done = export.export(self.tree, self.series, force=force, renumber=renumber)
        if (base := self.tree.base()).edition:
            editions.record_use(self.workspace, self.series.name, base.version, base.edition)
        return done

    def rebase(self, wanted: BuildSettings | None, *, shipped: bool, force: bool) -> Exported:
        """Move the series to the wanted base, or else leave it on the one that it has.

        With `shipped`, also move it to the current edition of the shipped series below it.
        With `force`, replace the patches that the series has for the new kernel version.
        """
        version = ""
        if wanted:  # This comes first, so that a base which cannot be had leaves nothing behind.
            version = request.base_tree(self.workspace, wanted, self.progress).base
            wanted = dataclasses.replace(wanted, refresh=False)
        if not self.tree.exists():
            self._check_out(self._present_base(wanted, version) if wanted else self.settings)
        elif not self.tree.unexported():
            self._update_to_rebase()
        new = self._new_base(wanted or self._tree_settings(), shipped=shipped)
        task_files.refuse_in_base(new.tree, new.stack[:-1], new.source)
        task_files.refuse_in_commits(self.tree, f"{self.tree.base().commit}..HEAD", self.series)
        onto = self._add_base(new, force=force)
        self.progress.say(f"rebasing onto {new.tree.origin}")
        self.tree.rebase(onto)
        return self.export()

    def _new_base(self, wanted: BuildSettings, *, shipped: bool) -> SeriesBase:
        """Keep the edition of the shipped series, unless it does not apply to the new base."""

        def on(edition: Edition) -> SeriesBase:
            return series_base.find(
                self.workspace, self.series, wanted, self.progress, declared=False, edition=edition
            )

        current = editions.current(self.workspace)
        if not shipped and (present := self._present_edition()) and present.id != current.id:
            with suppress(BadInput):
                return on(present)
            self.progress.say("trying today's version of the shipped series below it")
        return on(current)

    def _present_edition(self) -> Edition | None:
        """Return the edition of the shipped series that the tree is on, if that can be told."""
        if editions.is_own_clone(self.workspace) or not self.series.stacks_on:
            return None
        if recorded := self.tree.base().edition:
            return next((e for e in editions.known(self.workspace) if e.id == recorded), None)
        with suppress(BaseNotFound, BadInput):
            return series_base.find(
                self.workspace, self.series, self._tree_settings(), self.progress, declared=False
            ).edition
        return None

    def _check_out(self, wanted: BuildSettings) -> None:
        below = series_base.find(self.workspace, self.series, wanted, self.progress, declared=True)
        task_files.refuse_in_base(below.tree, below.stack[:-1], below.source)
        edition = below.edition.id if below.edition else ""
        self.tree.start(self.series, below.tree, below.source, below.ref, edition, self.progress)

    def _tree_settings(self) -> BuildSettings:
        """Return the settings that give the base which the tree has."""
        base = self.tree.base()
        same = dataclasses.replace(self.settings, base=base.name, refresh=False)
        return dataclasses.replace(same, source=base.source, ref=base.ref)

    def _update_to_rebase(self) -> None:
        """Bring the tree up to date. If it has the present patches, its base may even be gone."""
        base = self.tree.base()
        is_current = base.patches_digest == worktree.patches_digest(self.series, base.folder)
        try:
            self._check_out(self._tree_settings())
        except BaseNotFound as error:
            if not is_current:
                advice = f"To check the patches out on another base: {PROGRAM} edit --base NAME"
                raise error.advising(advice) from None
            self.progress.say(f"{base.name} is gone: taking {self.tree.path} as it stands")
        except Conflict:
            if not is_current:
                raise
            self.progress.say(f"its stack has changed: taking {self.tree.path} as it stands")

    def _present_base(self, target: BuildSettings, version: str) -> BuildSettings:
        """Return the base that the series applies to before it moves to `target`."""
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
        if new.edition:
            editions.keep(self.workspace, new.edition)
        return Base(
            self.tree.add_root(new.tree, self.progress),
            version,
            new.source,
            new.ref,
            folder,
            digest,
            rebased=True,
            pinned=new.tree.pinned,
            edition=new.edition.id if new.edition else "",
        )


def _edition_to_copy(
    workspace: Workspace, name: str, settings: BuildSettings, progress: Progress
) -> Edition:
    """Return the edition to copy a shipped series from, so that what stacks on it still applies."""
    used: set[str] = set()
    for one in stacking.dependents(workspace, name):
        if not editions.used_ever_by(workspace, one.name):
            with suppress(Error):  # Finding its base records the edition.
                series_base.find(workspace, one, settings, progress, declared=True)
        used |= editions.used_ever_by(workspace, one.name)
    known = editions.known(workspace)
    return next((one for one in known if one.id in used and name in one.names), known[0])


def _being_edited(workspace: Workspace) -> str:
    trees = list(worktree.in_use(workspace.trees).values()) or worktree.find(workspace.trees)
    if len(trees) != 1:
        raise BadInput("say which series, with --series NAME")
    return trees[0].path.name
