"""Keeping make out of the folders that an edit cannot reach.

Most edits are to the same C files as the edit before. If make then went through every folder, and
compiled no more than those files' own objects, nothing else depends on them. While no other file
changes, and nothing else uses the object tree, only their folders need another visit.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache
from patchbed.kbuild.kbuild import Kbuild
from patchbed.source.tree import Tree

STEP = re.compile(r"  [A-Z]\S* +\S.*")
# These are printed in every build, or follow from any object.
ROUTINE = re.compile(
    r"GEN Makefile|DESCEND .*|INSTALL lib\w+_headers|CALL .*/checksyscalls\.sh"
    r"|AR .*(built-in|lib)\.a|LD \[M\] .*"
)
# From here on, kbuild goes through no folder.
AFTERWARDS = re.compile(r"AR vmlinux\.a|MODPOST .*")


@dataclass(frozen=True)
class Descent:
    """What an object tree's last build has shown."""

    tree: str  # the id of what it is up to date with
    recipe: str  # a digest of all else that it was made from
    leaves: list[str]  # C files that nothing but their own objects depend on
    skipped: list[str]  # the folders that hold none of them


class Plan:
    """For one make. `note` is what the last build in its object tree has shown."""

    def __init__(
        self, kbuild: Kbuild, tree: Tree, variables: Sequence[str], note: Descent | None
    ) -> None:
        self._kbuild, self._tree = kbuild, tree
        config = kbuild.files.read(".config")
        self._recipe = cache.digest(config, kbuild.rust, variables)
        # With this option, older kernels rebuild whatever exports what a module has begun to use.
        trims = b"CONFIG_TRIM_UNUSED_KSYMS=y" in config
        usable = not (trims or kbuild.trust.sandboxed)  # There, the tree's code could forge lines.
        last = note if usable and note and note.recipe == self._recipe else None
        self._changed = tree.repo.changed_files(last.tree, tree.id) if last else []
        self._narrow = last if last and last.leaves and {*self._changed} <= {*last.leaves} else None

    @property
    def skipped(self) -> list[str]:
        """The targets that make may take as up to date."""
        return ["prepare", *self._narrow.skipped] if self._narrow else []

    def finished(self, lines: Sequence[str]) -> Descent:
        """Return what the next build may rely on, given the lines of a make that succeeded."""
        leaves: list[str] = []
        skipped: list[str] = []
        if self._narrow:
            leaves, skipped = self._narrow.leaves, self._narrow.skipped
        elif self._changed and _are_leaves(self._changed, lines):
            leaves, made = self._changed, map(Path, self._kbuild.files.walk())
            visited = {folder for name in leaves for folder in Path(name).parents}
            folders = (path.parent for path in made if path.name == "built-in.a")
            skipped = [str(folder) for folder in folders if folder not in visited]
        return Descent(self._tree.id, self._recipe, leaves, skipped)


def _are_leaves(sources: Sequence[str], lines: Sequence[str]) -> bool:
    if not all(name.endswith(".c") for name in sources):
        return False
    own = {f"{verb} {name.removesuffix('c')}o" for name in sources for verb in ("CC", "CC [M]")}
    for step in (" ".join(line.split()) for line in lines if STEP.fullmatch(line)):
        if AFTERWARDS.fullmatch(step):
            return True
        if step not in own and not ROUTINE.fullmatch(step):
            return False
    return False
