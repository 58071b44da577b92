"""`make W=1` and sparse on a patch's own objects, in the first row that has each."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import HostError
from patchbed.kbuild import tree_tools
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kbuild.tree_tools import Tool
from patchbed.reviews.compiling import linting
from patchbed.reviews.compiling.linting import Output
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import judging
from patchbed.reviews.matrix.matrix import Matrix, object_of
from patchbed.reviews.matrix.rows import Row
from patchbed.reviews.patches import Patch
from patchbed.source.tree import Tree

Outputs = dict[str, Output]  # by linter


@dataclass(frozen=True)
class Lint:
    matrix: Matrix
    row: Row
    sparse: Tool | None = None  # if it works
    with_sparse: bool = False  # if it should run

    @functools.cached_property
    def after(self) -> Outputs:
        if not (outputs := self._run(self.matrix.patch.after, self.row.objects)):
            raise HostError("make no longer lists the objects that it has just compiled")
        return outputs

    @functools.cached_property
    def before(self) -> Outputs:
        changes = self.matrix.patch.changes
        former = {object_of(one.path): one.old_path for one in changes if one.path}
        olds = (former.get(name, name) for name in self.row.objects)
        return self._run(self.matrix.tree_before, [object_of(old) for old in olds if old])

    def _run(self, tree: Tree, objects: Sequence[str]) -> Outputs:
        try:
            entry = _linted(
                self.matrix.context.builder, self.row.target, tree, objects, self.sparse
            )
        except _ToolFailed as failure:
            return failure.outputs
        except BuildFailed as failure:
            return {linting.W1: Output.of(failure)}
        return state.read(entry / "outputs", Outputs)


def of(patch: Patch, context: Context) -> list[Lint]:
    return context.once(_of, patch)  # type: ignore[no-any-return]


def _of(context: Context, patch: Patch) -> list[Lint]:
    matrix = Matrix.of(patch, context)
    sparse = tree_tools.sparse(patch.after, context.builder.debian, context.progress)
    working = sparse if linting.sparse_version(sparse) else None
    own = [name for name in matrix.nearest if matrix.sources[name].endswith(".c")]
    lints, seen = list[Lint](), set[str]()
    for row in (*matrix.homes, *matrix.least):
        judging.require_compiled(matrix, row)
        listed = [name for name in own if name in matrix.after(row).objects]
        if first := [name for name in listed if name not in seen]:
            lints.append(Lint(matrix, row.compiling(first), working, with_sparse=True))
        # W=1 warns of what is unused, which often shows only with options off.
        if row.is_least and (again := [name for name in listed if name in seen]):
            lints += [] if matrix.after(row).output.error else [Lint(matrix, row.compiling(again))]
        seen.update(listed)
    return lints


class _ToolFailed(Exception):
    """It is not cached: the user may repair the tool and try again."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs


@steps.cached("checks", version=2)
def _linted(
    entry: Path,
    builder: Builder,
    target: Target,
    tree: Tree,
    objects: Sequence[str],
    sparse: Tool | None,
) -> None:
    def accepts(tool: Tool) -> bool:
        return not tree_tools.Demands.of(tree).sparse_problem(tool, tree.trust)

    with builder.configured(target, tree) as kbuild:
        outputs = linting.run(kbuild, kbuild.listed(objects), sparse=sparse, accepts=accepts)
    checker = outputs.get(linting.SPARSE)
    if any(output.error for output in outputs.values()) or (checker and not checker.ran_sparse):
        raise _ToolFailed(outputs)
    state.save(entry / "outputs", outputs)
