"""The tasks that turn a series into a git branch and back."""

import dataclasses
import shutil
from typing import TYPE_CHECKING

from invoke.context import Context

from patchbed.errors import BadInput, unknown
from patchbed.tasks.base import build_settings, task, workspace
from patchbed.tasks.building import TREE_FLAGS, tree_flags
from patchbed.tasks.output import ShownProgress, say
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.settings import BuildSettings
    from patchbed.source.series import Series
    from patchbed.source.worktree import Worktree

SERIES = "the series (default: the one being edited)"


@task(series=SERIES, **TREE_FLAGS)
def edit(c: Context, series: str = "", base: str = "", source: str = "", ref: str = "") -> None:
    """Check a series out in trees/, as a git branch with one commit a patch."""
    one, tree = _find(c, series)
    flags = tree_flags(base, source, ref)
    if tree.exists() and not flags and (work := tree.unexported()):
        say(f"keeping {tree.path}, which has {work}")
    else:
        if tree.exists() and not flags:
            footing = tree.footing()[1]
            flags = {"base": footing.base, "source": footing.source, "ref": footing.ref}
        _start(c, one, tree, build_settings(c, **flags))
    say(f"`{PROGRAM} build` builds this tree as it stands, and `export` saves its commits:")
    print(tree.path, flush=True)


@task(
    series=SERIES,
    force="replace patches that were changed under patches/ meanwhile",
    renumber="bring the n/N in the subjects of unchanged patches up to date",
)
def export(c: Context, series: str = "", force: bool = False, renumber: bool = False) -> None:
    """Write an edited series back to patches/."""
    _export(*_find(c, series), force=force, renumber=renumber)


@task(series=SERIES, force="replace the patches that the series has for that base", **TREE_FLAGS)
def rebase(
    c: Context,
    series: str = "",
    base: str = "",
    source: str = "",
    ref: str = "",
    force: bool = False,
) -> None:
    """Move a series onto another base, and export it. A conflict stops in trees/."""
    from patchbed.build import series_base
    from patchbed.source.worktree import Footing, digest

    one, tree = _find(c, series)
    if not (flags := tree_flags(base, source, ref)):
        raise BadInput("rebase needs the new base: --base, or --source and --ref")
    wanted = build_settings(c, **flags)
    with ShownProgress() as progress:
        new = series_base.find(workspace(c), one, wanted, progress, declared=False)
        if not tree.exists():
            _start(c, one, tree, _home(c, one, wanted, new.tree.base))
        elif not tree.unexported():  # patches/ may have moved on.
            old = tree.footing()[1]
            _start(c, one, tree, build_settings(c, base=old.base, source=old.source, ref=old.ref))

        old = tree.footing()[1]
        footing = dataclasses.replace(old, source=new.source, ref=new.ref)
        if (version := new.tree.base) != old.base:
            if one.patches_in(version) and not force:
                raise BadInput(f"{one.name} has patches for {version}. To replace them: --force")
            footing = Footing(version, new.source, new.ref, version, digest(one, version))
        tree.rebase(new.tree, footing, progress)
    _export(one, tree, force=False, renumber=False)


def _find(c: Context, name: str) -> "tuple[Series, Worktree]":
    from patchbed.source import series, worktree

    place = workspace(c)
    if not name:
        names = list(worktree.in_use(place.trees)) or [
            t.path.name for t in worktree.find(place.trees)
        ]
        if len(names) != 1:
            raise BadInput("say which series, with --series NAME")
        [name] = names
    if name not in (available := series.available(place)):
        raise unknown("series", name, available)
    if not (own := place.patches / name).exists():  # A shipped series is edited as a copy.
        say(f"copying the shipped {name} to {own}")
        shutil.copytree(available[name].path, own)
    return series.load(own), worktree.Worktree(place.trees / name)


def _start(c: Context, one: "Series", tree: "Worktree", wanted: "BuildSettings") -> None:
    from patchbed.build import series_base

    with ShownProgress() as progress:
        below = series_base.find(workspace(c), one, wanted, progress, declared=True)
        tree.start(one, below.tree, below.source, below.ref, progress)


def _home(c: Context, one: "Series", target: "BuildSettings", version: str) -> "BuildSettings":
    """Where a series that is about to move applies today."""
    if one.base_commit and target.source:
        return target  # _start() then looks for that commit there.
    others = [base for base in one.bases if base != version] if not target.source else one.bases
    default = build_settings(c)
    if default.base in others or not others:
        return default
    return build_settings(c, **tree_flags(others[-1], "", ""))


def _export(one: "Series", tree: "Worktree", *, force: bool, renumber: bool) -> None:
    from patchbed.source.export import export

    tree.state()
    done = export(tree, one, force=force, renumber=renumber)
    say(f"{done.folder}: {done.rewritten} of {done.total} patches rewritten")
    if done.miscounted:
        say(
            f"unchanged patches still have their old n/N. To mend that: {PROGRAM} export --renumber"
        )
