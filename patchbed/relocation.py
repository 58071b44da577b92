"""A workspace that was copied or moved must not act on the place that it came from."""

import os
import shutil
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.workspace import Workspace

# These files in build/ hold absolute paths: of the source, of fragments, of disks and shares.
WITH_PATHS = "selection.json", "boot.json"


def forget(workspace: Workspace, former_root: Path) -> None:
    """Delete what build/ says about the workspace's former place, if it has come from elsewhere.

    A copy also drops the state of the original's guests. A guest that was moved keeps running,
    so that `stop` can still end it.
    """
    if _is_same(workspace.root, former_root):
        return
    if _is_same(link := workspace.root / "build", former_root / "build"):
        raise BadInput(
            f"{link} is also the build directory of {former_root}, and two workspaces cannot "
            "share one. Remove the link, or point it elsewhere."
        )
    build = workspace.build
    for name in WITH_PATHS:
        for path in [*build.rglob(name)]:
            path.unlink(missing_ok=True)
    for vm in [*build.rglob("vm")]:
        if _is_copy(vm, former_root / vm.relative_to(workspace.root)):
            shutil.rmtree(vm)


def _is_copy(vm: Path, original: Path) -> bool:
    """Tell whether a guest's directory is a copy of another. `cp -l` even copies the lock."""
    if vm.is_symlink() or not original.is_dir() or _is_same(vm, original):
        return False
    return _is_same(vm / "alive", original / "alive") or not cache.is_locked(vm / "alive")


def _is_same(one: Path, other: Path) -> bool:
    return os.access(one, os.F_OK) and os.access(other, os.F_OK) and one.samefile(other)
