"""The `patchbed` command as workflows/standby.py starts it, with a pipe's number as first argument.

It reads no setting and no file of the user's until that pipe tells it to go, and what was saved.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from patchbed import preloading
from patchbed.source import saves


def _stand_by() -> None:
    from patchbed import tasks
    from patchbed.__main__ import main

    tasks.load()
    preloading.slow_modules()
    with os.fdopen(int(sys.argv.pop(1)), "rb") as pipe:
        is_wanted, *saved = os.fsdecode(pipe.read()).split("\0")
    if saved:
        saves.announced.append(saves.Saves(list(map(Path, saved))))
    if is_wanted:
        main()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # `watch` reports that.
        _stand_by()
