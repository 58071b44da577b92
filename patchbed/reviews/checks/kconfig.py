"""Whether Kconfig has a new warning, such as of unmet dependencies, after a change to its files."""

from collections.abc import Iterator
from dataclasses import replace

from patchbed.kbuild.make import BuildFailed
from patchbed.reviews import kinds
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import judging, kconfig_warnings, options, ports, showing
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import ALL, LEAST, Row
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted

MOST_OPTIONS = 8  # that are each tried in their least config


class KconfigCheck(Check[Patch]):
    name = "Kconfig"
    stage = Stage.VARIANTS
    rank = 5

    def why(self, patch: Patch, plan: Plan) -> str | None:
        applies = judging.applies_to(patch) and any(map(kinds.KCONFIG.matches, patch.files))
        return "it changes Kconfig files" if applies else None

    def run(self, patch: Patch, context: Context) -> Result:
        matrix = Matrix.of(patch, context)
        rows = dict.fromkeys(_rows(matrix))
        return judging.merged([replace(_judge(matrix, row), target=row.name) for row in rows])


def _rows(matrix: Matrix) -> Iterator[Row]:
    """A select goes wrong where all that the selecting option does not ask for is off."""
    patch, builder = matrix.patch, matrix.context.builder
    own = list(filter(matrix.has, ports.of_files(filter(kinds.KCONFIG.matches, patch.files))))
    if changed := options.changed(patch):
        left = [*dict.fromkeys([*changed, *options.selecting(builder, patch.after, changed)])]
        left = left[:MOST_OPTIONS]
        for port in _ports(matrix, own, left):
            ways = matrix.ways(port, [], left)
            yield from (
                matrix.start(port, LEAST).with_options(way.options) for way in ways.values()
            )
            left[:] = [name for name in left if name not in ways]
            if not left:
                break
    for port in filter(matrix.has, [matrix.usual, *own, ports.MOST_DIFFERENT[0]]):
        yield matrix.start(port, ALL)


def _ports(matrix: Matrix, own: list[ports.Port], left: list[str]) -> Iterator[ports.Port]:
    yield from dict.fromkeys([*own, matrix.usual])
    yield from filter(matrix.has, matrix.ports_with(left)[:2])


def _judge(matrix: Matrix, row: Row) -> Result:
    try:
        new = kconfig_warnings.new(matrix, row)
    except BuildFailed as failure:
        if kconfig_warnings.can_configure(matrix, row, matrix.patch.after):
            return Result.passed("no new warning")  # The patch mends the tree before it.
        if not kconfig_warnings.can_configure(matrix, row, matrix.tree_before):
            raise
        result = Result.failed(f"Kconfig fails for {row.name}", [Finding(failure.error)])
        return showing.in_row(matrix, row, result, log=failure.lines)
    if new:
        reason = f"{counted(len(new), 'new warning')} for {row.name}"
        return showing.in_row(matrix, row, Result.failed(reason, new))
    return Result.passed("no new warning")


CHECK = KconfigCheck()
