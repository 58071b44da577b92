"""A test's output of any length: all of it in a file, and its two ends in memory."""

import contextlib
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from patchbed.runs.report import Case

END_BYTES = 512 << 10


def opened(path: Path | None) -> contextlib.AbstractContextManager[BinaryIO]:
    """Open an empty file for the output. Without a path, it is a temporary one."""
    if not path:
        return tempfile.TemporaryFile()
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w+b")


def attached(case: Case, file: BinaryIO, path: Path | None) -> Case:
    """Return the case with the file as its log. The middle of a long one becomes a note."""
    left_out = file.seek(0, os.SEEK_END) - 2 * END_BYTES
    file.seek(0)
    if left_out <= 0:
        return replace(case, log=file.read().decode(errors="replace"))
    head = file.read(END_BYTES).decode(errors="replace")
    file.seek(left_out, os.SEEK_CUR)
    tail = file.read().decode(errors="replace")
    where = f" All of the output is in {path}" if path else ""
    note = f"[patchbed: {left_out} bytes are left out here.{where}]"
    return replace(case, log=f"{head}\n{note}\n{tail}", whole_log=str(path or ""))
