"""Whether the code that a patch affects compiles with clang."""

from collections.abc import Iterable

from patchbed.reviews.matrix.judging import RowCheck
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row


class Clang(RowCheck):
    name = "clang"
    rank = 2

    def rows(self, matrix: Matrix) -> Iterable[Row]:
        return matrix.with_clang


CHECK = Clang()
