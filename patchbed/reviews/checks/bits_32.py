"""Whether the code that a patch affects compiles for the 32-bit kernel of its architecture."""

from collections.abc import Iterable

from patchbed.reviews.matrix.judging import RowCheck
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row


class Bits32(RowCheck):
    name = "32-bit"
    rank = 3

    def rows(self, matrix: Matrix) -> Iterable[Row]:
        return matrix.with_32_bits


CHECK = Bits32()
