"""Compiling the guest's Python on the host, which spares an emulated CPU seconds for each import.

Bytecode depends on Python's version and not on the architecture. So this runs the guest's release
of Python, as Debian builds it for the host.
"""

from pathlib import Path

from patchbed import process
from patchbed.debian import programs
from patchbed.debian.archive import GUEST_SUITE, Archive
from patchbed.progress import Progress

PYTHON = programs.Program("usr/bin/python3.13", "python3.13-minimal", GUEST_SUITE)


def precompile(folder: Path, in_guest: str, archive: Archive, progress: Progress) -> None:
    """`in_guest` is the folder's path there, for tracebacks."""
    python = programs.fetch(PYTHON, archive, progress)
    options = "-q", "-d", in_guest, "--invalidation-mode=checked-hash"
    process.run([python, "-I", "-S", "-B", "-m", "compileall", *options, folder])
