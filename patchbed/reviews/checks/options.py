"""Whether the code that a patch affects compiles in its least config, and with its #ifs toggled."""

from collections.abc import Iterable

from patchbed.reviews.context import Context
from patchbed.reviews.matrix.judging import RowCheck
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding, Result, Status


class Options(RowCheck):
    name = "options"
    rank = 1

    def rows(self, matrix: Matrix) -> Iterable[Row]:
        return [*matrix.least, *matrix.toggled]

    def run(self, patch: Patch, context: Context) -> Result:
        result, matrix = super().run(patch, context), Matrix.of(patch, context)
        listed = {name for row in matrix.homes for name in matrix.after(row).objects}
        listed -= {name for row in matrix.least for name in matrix.after(row).objects}
        files = [matrix.sources[name] for name in matrix.nearest if name in listed]
        if files and result.status in (Status.PASSED, Status.MOOT):
            findings = (
                Finding("it was compiled only with every option on", file) for file in files
            )
            return Result.warned("no least config was found for some files", findings)
        return result


CHECK = Options()
