"""Which of the lines that the booted kernel leaves out some row of the matrix compiles."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from patchbed.reviews import kinds
from patchbed.reviews.compiling import build_files
from patchbed.reviews.compiling.gaps import Gap
from patchbed.reviews.matrix import kconfig_warnings, options, ports
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import ALL, Row
from patchbed.reviews.patches import Patch


def rows(matrix: Matrix) -> Iterator[Row]:
    """Yield them lazily, the likeliest to read a line first."""
    yield from matrix.homes
    yield from matrix.least
    yield from matrix.toggled
    yield from matrix.with_32_bits
    yield from matrix.for_other_ports
    yield from matrix.with_clang


def left_by(matrix: Matrix, row: Row, gaps: Sequence[Gap]) -> list[Gap]:
    """Return what remains of some gaps once a row is compiled."""
    left = (replace(gap, lines=_unread(matrix, row, gap)) for gap in gaps)
    return [gap for gap in left if gap.lines]


def is_read_by_kconfig(matrix: Matrix, file: str) -> bool:
    """Tell whether a port's own Kconfig file is sourced, and accepted, when that is configured."""
    return any(
        file in kconfig_warnings.files_read(matrix, matrix.start(port, ALL))
        for port in filter(matrix.has, ports.of_files([file])[:1])
    )


def is_forgotten(patch: Patch, file: str) -> bool:
    """Tell whether no Makefile above a deleted source names its object any more."""
    path = PurePosixPath(file)
    makefiles = (f"{at}/{name}" for at in path.parents[:-1] for name in ("Makefile", "Kbuild"))
    return not any(_names(patch, name, str(path.with_suffix(".o"))) for name in makefiles)


def _names(patch: Patch, makefile: str, goal: str) -> bool:
    text = patch.read(makefile)
    return goal in options.objects(makefile, text, text.split())


def _unread(matrix: Matrix, row: Row, gap: Gap) -> list[int]:
    after = matrix.after(row)
    if not kinds.MAKEFILE.matches(gap.file):
        return [line for line in gap.lines if line not in after.read.get(gap.file, ())]

    # make has read a Makefile if it compiled what the line names, or else anything below it.
    text, folder = matrix.patch.read(gap.file), PurePosixPath(gap.file).parent
    made = set() if after.output.error else {*after.objects}
    if not any(PurePosixPath(name).is_relative_to(folder) for name in made):
        return gap.lines

    def is_read(line: int) -> bool:
        words = build_files.statement_at(text, line).split()
        named = {*options.objects(gap.file, text, words)} if (gap.file, line) in added else set()
        is_whole = len(options.existing(matrix.patch.after, list(named))) >= len(named)
        return not named or (is_whole and not named.isdisjoint(made))

    added = matrix.patch.added
    return list(itertools.filterfalse(is_read, gap.lines))
