"""Repairing an object tree in which make was killed, or ran out of disk."""

import stat
from collections.abc import Iterator

from patchbed import gate
from patchbed.kbuild import cmd_files

# Kconfig's files, on which every object depends. They are empty, renamed into place, or checked.
ALWAYS_WHOLE = ".config", "include/config/", "include/generated/autoconf.h"


def unfinished(objects: gate.Directory, *, since: int) -> Iterator[str]:
    """Yield the files that a make which began at `since` may have left half written.

    make would keep them, since they are new. kbuild writes .NAME.cmd once NAME is whole.
    """
    for name in objects.walk(since=since):
        if name.startswith(ALWAYS_WHOLE) or cmd_files.is_cmd_file(name):
            continue
        made, recorded = objects.stat(name), objects.stat(cmd_files.name_for(name))
        if not (made and stat.S_ISREG(made.st_mode)):
            continue
        if not (recorded and recorded.st_size and recorded.st_mtime_ns >= made.st_mtime_ns):
            yield name
