"""Finding the user's own copy of a tree's file, so that an editor can jump to it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from patchbed.errors import HostError
from patchbed.source.tree import Tree


def find(tree: Tree, names: Iterable[str]) -> dict[str, Path]:
    """For each name within the tree, the user's file with the same content, if there is one.

    One that differs will not do: after a series or at another commit, its lines are elsewhere.
    """
    inside = {name for name in names if name.partition("/")[0] not in ("", ".", "..")}
    found: dict[str, Path] = {}
    if inside and tree.user_folders:
        with suppress(OSError, HostError):  # An error or a trace matters more than its paths.
            for name, entry in tree.repo.entries(tree.id, inside).items():
                copies = (folder / name for folder in tree.user_folders)
                if same := next((at for at in copies if _blob_id(at) == entry.split()[1]), None):
                    found[name] = same
    return found


def _blob_id(file: Path) -> str | None:
    if not file.is_file():
        return None
    content = file.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
