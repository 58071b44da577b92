"""What Kconfig itself says of a row's config."""

import re
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import HostError
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig.parsing import Kconfig
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

UNMET = re.compile(r"^WARNING: unmet direct dependencies.*(?:\n  .*)*", re.MULTILINE)
PLACED = re.compile(r"^(?:\.+/)*(\S*Kconfig[^\s:]*):(\d+): ?(warning: .*)", re.MULTILINE)


def new(matrix: Matrix, row: Row) -> list[Finding]:
    """Return the warnings that the tree before the patch does not give, with the same options."""

    def warnings(tree: Tree) -> dict[str, Finding]:
        said = (_asked(matrix.context.builder, row.target, tree) / "said").read_text()
        found = {_gist(text): Finding(text) for text in UNMET.findall(said)}
        return found | {text: Finding(text, file, int(n)) for file, n, text in PLACED.findall(said)}

    after = warnings(matrix.patch.after)
    before = warnings(matrix.tree_before) if after else {}
    return [found for gist, found in after.items() if gist not in before]


def can_configure(matrix: Matrix, row: Row, tree: Tree) -> bool:
    try:
        _asked(matrix.context.builder, row.target, tree)
    except BuildFailed:
        return False
    return True


def files_read(matrix: Matrix, row: Row) -> list[str]:
    entry = _sourced(matrix.context.builder, row.target, matrix.patch.after)
    return state.read(entry / "files", list[str])


def _gist(unmet: str) -> str:
    """Name the option and those that select it. A patch may reword their conditions."""
    return " ".join(re.findall(r"(?m)(?:detected for|^  -) (\w+)", unmet))


@steps.cached("checks")
def _asked(entry: Path, builder: Builder, target: Target, tree: Tree) -> None:
    with builder.configured(target, tree) as kbuild:
        kbuild.files.write("again", written := kbuild.files.read(".config") + b"# to be dropped\n")
        said = kbuild.make(f"KCONFIG_CONFIG={kbuild.objects}/again", "olddefconfig")
        if kbuild.files.read("again") == written:
            raise HostError("make succeeded, but Kconfig has written no config")
    (entry / "said").write_text("\n".join(said), errors="replace")


@steps.cached("checks")
def _sourced(entry: Path, builder: Builder, target: Target, tree: Tree) -> None:
    with builder.configured(target, tree):
        state.save(entry / "files", sorted(Kconfig.of(tree, target.arch).files))
