"""Whether the code that a patch affects compiles for other architectures."""

from collections.abc import Iterable

from patchbed.reviews.matrix.judging import RowCheck
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row


class Architectures(RowCheck):
    name = "architectures"
    rank = 4

    def rows(self, matrix: Matrix) -> Iterable[Row]:
        return matrix.for_other_ports


CHECK = Architectures()
