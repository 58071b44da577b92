"""Telling how far a build has come. kbuild itself gives no total."""

import functools
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from patchbed import gate
from patchbed.errors import BadInput
from patchbed.kbuild import cmd_files
from patchbed.kconfig import fragments
from patchbed.progress import Progress

OBJECTS_PER_OPTION = 2  # for each that is on: right for the default config, high for larger ones
SECONDS_BEFORE_COUNTING = 8  # Reading the dependencies takes a second, which an edit must not pay.
FILES_BEFORE_COUNTING = 8


class Counter:
    """Follows make's output."""

    def __init__(self, source: Path, objects: gate.Directory, progress: Progress) -> None:
        self._source, self._objects, self._progress = source, objects, progress
        self._began, self._done, self._expected = time.monotonic(), 0, 0
        self._is_linking = False

    def see(self, line: str) -> None:
        if self._is_linking:
            return
        if line.split() == ["LD", "vmlinux.o"]:
            self._is_linking = True
            self._progress.rename("linking the kernel")
        elif line.startswith("  CC "):
            self._done += 1
            is_long = time.monotonic() - self._began > SECONDS_BEFORE_COUNTING
            if is_long and self._done >= FILES_BEFORE_COUNTING and not self._expected:
                self._expected = self._done + left(self._source, self._objects)
            self._progress.count(self._done, self._expected)


def left(source: Path, objects: gate.Directory) -> int:
    """Count the objects that are older than a file which they read, and those not yet made."""
    sources = gate.Directory(source, inner_links=True)

    @functools.cache
    def changed_at(name: str) -> int:
        name = name.removeprefix("$(wildcard ").removesuffix(")")
        with suppress(BadInput, OSError):  # It lies outside the tree.
            found = sources.stat(name[3:]) if name.startswith("../") else objects.stat(name)
            return found.st_mtime_ns if found else 0
        return 0

    made = stale = 0
    with suppress(BadInput, OSError):  # make is at work in that directory.
        for record in cmd_files.read_all(objects):
            if record.made.endswith(".o") and record.source and (own := changed_at(record.made)):
                made += 1
                stale += any(changed_at(name) > own for name in record.inputs)
    total = of_first_build(fragments.values_in(objects.text(".config")))
    is_first = not objects.is_file("System.map")
    return stale + (max(0, total - made) if is_first else 0)


def of_first_build(config: Mapping[str, str]) -> int:
    """Guess how many objects a config has."""
    return OBJECTS_PER_OPTION * sum(value in ("y", "m") for value in config.values())
