"""How a tree under trees/ stores the path of its source, so that it survives a copy or a move.

A source inside the workspace, or inside its kernel checkout, is stored as a relative path.
Any other source is stored as it is: an absolute path or a URL.
"""

import os
from collections.abc import Callable
from pathlib import Path

from patchbed.workspace import Workspace, is_kernel_tree

RELATIVE = "./"  # No URL starts like this.


def stored(source: str, workspace: Workspace) -> str:
    """Return the form in which to store a source."""
    top = _top(workspace)
    return f"{RELATIVE}{Path(source).relative_to(top)}" if _is_in(source, top) else source


def loaded(source: str, workspace: Workspace) -> str:
    """Undo stored(), for the place where the workspace is now."""
    return str(_top(workspace) / source) if source.startswith(RELATIVE) else source


def migrated(source: str, workspace: Workspace, is_original: Callable[[Path], bool]) -> str:
    """Return the stored() form of a source from format 1, in which every path was absolute.

    That format does not say where the workspace was. A directory above the source counts as that
    place if it has gone, or if `is_original` finds the same edited tree in its workspace.
    """
    top, path = _top(workspace), Path(source)
    if not path.is_absolute() or _is_in(source, top):
        return stored(source, workspace)
    own = workspace.root.name if workspace.checkout else ""
    for former in reversed([path, *path.parents]):
        here = top / path.relative_to(former)
        if is_kernel_tree(here) and (not os.path.lexists(former) or is_original(former / own)):
            return stored(str(here), workspace)
    return source


def _top(workspace: Workspace) -> Path:
    """Return the directory that is copied or moved as a whole."""
    return (workspace.checkout or workspace.root).resolve()


def _is_in(source: str, top: Path) -> bool:
    return Path(source).is_relative_to(top)
