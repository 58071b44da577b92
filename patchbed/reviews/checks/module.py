"""Whether the code that a patch affects compiles with allmodconfig, and so as modules."""

from collections.abc import Iterable

from patchbed.reviews.matrix.judging import RowCheck
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row


class Module(RowCheck):
    name = "module"
    rank = 0
    is_quick = True

    def rows(self, matrix: Matrix) -> Iterable[Row]:
        return [row for row in matrix.homes if row.port is matrix.usual]


CHECK = Module()
