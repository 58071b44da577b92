"""The tasks that turn a series into a git branch and back."""

from typing import TYPE_CHECKING

from invoke.context import Context

from patchbed.errors import BadInput
from patchbed.tasks.base import build_settings, given, task, workspace
from patchbed.tasks.building import TREE_FLAGS, tree_flags
from patchbed.tasks.output import ShownProgress, say
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.progress import Progress
    from patchbed.source.export import Exported
    from patchbed.workflows.editing import Editor

SERIES = "the series (default: the one being edited)"


@task(series=SERIES, **TREE_FLAGS)
def edit(
    c: Context,
    series: str = "",
    base: str = "",
    source: str = "",
    ref: str = "",
    refresh: bool | None = None,
) -> None:
    """Check a series out in trees/, as a git branch with one commit a patch."""
    if refresh and not base:
        raise BadInput("edit --refresh needs --base, since a tree keeps the base that it has")
    flags = tree_flags(base, source, ref) | (given(refresh=refresh) if base else {})
    with ShownProgress() as progress:
        editor = _editor(c, series, progress)
        editor.edit(build_settings(c, **flags) if flags else None)
    say(f"`{PROGRAM} build` builds this tree as it stands, and `export` saves its commits:")
    print(editor.tree.path, flush=True)


@task(
    series=SERIES,
    force="replace patches that were changed under patches/ meanwhile",
    renumber="bring the n/N in the subjects of unchanged patches up to date",
)
def export(c: Context, series: str = "", force: bool = False, renumber: bool = False) -> None:
    """Write an edited series back to patches/."""
    with ShownProgress() as progress:
        done = _editor(c, series, progress).export(force=force, renumber=renumber)
    _report(done)


@task(
    series=SERIES,
    shipped="move it onto today's version of the shipped series that it stacks on",
    force="replace the patches that the series has for that base",
    **TREE_FLAGS,
)
def rebase(
    c: Context,
    series: str = "",
    base: str = "",
    source: str = "",
    ref: str = "",
    refresh: bool | None = None,
    force: bool = False,
    shipped: bool = False,
) -> None:
    """Move a series onto another base, and export it. A conflict stops in trees/."""
    if not (flags := tree_flags(base, source, ref)) and not shipped:
        raise BadInput("rebase needs the new base: --base, or --source and --ref, or --shipped")
    if refresh and not flags:
        raise BadInput("rebase --refresh needs --base")
    wanted = build_settings(c, **flags, **given(refresh=refresh)) if flags else None
    with ShownProgress() as progress:
        done = _editor(c, series, progress).rebase(wanted, shipped=shipped, force=force)
    _report(done)


def _editor(c: Context, name: str, progress: "Progress") -> "Editor":
    from patchbed.workflows.editing import Editor

    return Editor.open(workspace(c), name, build_settings(c), progress)


def _report(done: "Exported") -> None:
    say(f"{done.folder}: {done.rewritten} of {done.total} patches rewritten")
    for path in done.set_aside:
        say(f"a patch that you dropped had notes or replies, and is kept as {path}")
    if done.miscounted:
        say(
            f"unchanged patches still have their old n/N. To update it: {PROGRAM} export --renumber"
        )
