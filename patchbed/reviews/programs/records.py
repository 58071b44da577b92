"""Which lines of some files the compilers got through, from the records that `watch` leaves."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from patchbed import gate
from patchbed.reviews.compiling.users import LINE_MARKER

MAKEFILES = "makefiles.names"  # listing.mk writes this one. Its paths are all absolute.


def lines_read(
    records: gate.Directory, tops: Sequence[Path], files: Collection[str]
) -> dict[str, set[int]]:
    """Return those of the files that were read. One that is not preprocessed has no numbers.

    `tops` are the directories at which the compilers saw the tree.
    """
    known = {str(top / file): file for top in tops for file in files}
    read = defaultdict[str, set[int]](set)
    for name in records.names():
        directory, _, content = records.read(name).partition(b"\n")
        if name == MAKEFILES:
            content += b" " + directory
        pieces = _preprocessed(content) if name.endswith(".lines") else _listed(content)
        for path, first, text in pieces:
            whole = path if path.startswith(b"/") else directory + b"/" + path
            if file := known.get(os.fsdecode(os.path.normpath(whole))):
                lines = enumerate(text.split(b"\n"), start=first)
                read[file].update(number for number, line in lines if line.strip())
    return dict(read)


def _preprocessed(content: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    parts = LINE_MARKER.split(content)
    return zip(parts[2::3], map(int, parts[1::3]), parts[3::3], strict=True)


def _listed(content: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    return ((word, 0, b"") for word in content.split())
