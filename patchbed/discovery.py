"""Finding the workspace, and making sure that it is the user's own.

A workspace's settings, tasks and tests run with the user's rights. A kernel tree holds whatever
the last branch or series put there, so nothing that it tracks may serve as one of those.
"""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.source import tracked
from patchbed.workspace import IN_CHECKOUT, OWN_FOLDER, Workspace, is_kernel_tree

EDIT_STATE = ".git/patchbed.json"  # `edit` writes it, and no commit can.
# A directory with one of these is a workspace.
SIGNS = ("invoke.yaml", "build/selection.json", f"build/{OWN_FOLDER}/selection.json")
# So is one within a kernel checkout that has a match for one of these. A bare patches/ proves
# nothing there: quilt and `git format-patch -o` make one too.
STORED_FILES = (
    *("patches/*/series.toml", f"trees/*/{EDIT_STATE}", "tests/guest/test_*.py"),
    *(f"kernel-config/{name}.config" for name in ("common", *ARCHES, "profiles/*")),
)
# All that patchbed or Invoke reads or writes at the top of a workspace.
WORKSPACE_NAMES = (
    *("invoke.yaml", "invoke.yml", "invoke.json", "invoke.py", "tasks.py", "tasks"),
    *("build", "checks", "kernel-config", "patches", "suites", "tests", "trees"),
)


def find(folder: Path) -> Workspace:
    """Return the nearest workspace, or else a new one for the kernel checkout or the directory.

    Call require_own() before reading anything in it.
    """
    if editing := workspace_that_edits(folder):
        return editing
    upwards = folder, *folder.parents
    checkout = _checkout(upwards)
    for at in upwards:
        if Workspace(at).checkout or any((at / sign).exists() for sign in SIGNS):
            return Workspace(at)
        if at == checkout and (at / IN_CHECKOUT).is_dir():
            return Workspace(at / IN_CHECKOUT)
    if not checkout:
        return Workspace(folder)
    inside = upwards[: upwards.index(checkout) + 1]
    used = (at for at in inside for pattern in STORED_FILES if any(at.glob(pattern)))
    return Workspace(next(used, checkout / IN_CHECKOUT))


def workspace_that_edits(folder: Path) -> Workspace | None:
    """Return the workspace in whose trees/NAME the directory is, if there is one."""
    for tree in (*reversed(folder.parents), folder):
        if os.path.lexists(tree / EDIT_STATE):
            if tree.parent.name != "trees":
                raise BadInput(
                    f"{tree} was made by `edit`, but is not in a workspace's trees/. Run patchbed "
                    f"in its workspace. To use it as a checkout of your own, delete {EDIT_STATE}."
                )
            return Workspace(tree.parent.parent)
    return None


def require_own(workspace: Workspace) -> None:
    """Refuse a workspace if a kernel tree tracks any of its files."""
    root = workspace.root
    if workspace.checkout:
        series = workspace.checkout.glob("patches/*/series.toml")
        refuse_tracked({root, Path(os.path.realpath(root)), *series})
    else:
        refuse_tracked(root / name for name in WORKSPACE_NAMES)


def refuse_tracked(paths: Iterable[Path]) -> None:
    """Raise BadInput, with the steps to take, if a kernel tree tracks any of these paths."""
    if not (files := sorted(tracked.by_kernel(paths))):
        return
    shown = shlex.join(os.path.relpath(file) for file in files[:5])
    more = f" and {len(files) - 5} more files" if files[5:] else ""
    raise BadInput(
        f"the kernel tree tracks {shown}{more}, which would count as part of your workspace. "
        "Any branch or patch can change a tracked file, so patchbed does not use it.\n"
        f"If you wrote it, keep it and stop tracking it: git rm --cached -- {shown}\n"
        "If somebody else did, work in a directory outside the tree, with --source TREE --sandbox."
    )


def _checkout(upwards: Iterable[Path]) -> Path | None:
    """Return the nearest kernel tree, passing over any that is only a directory of another."""
    trees = list(filter(is_kernel_tree, upwards))
    for tree in trees[:-1]:
        if not tracked.by_kernel([tree]):
            return tree
    return trees[-1] if trees else None
