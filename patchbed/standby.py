"""The `patchbed` command as workflows/standby.py starts it, with a pipe's number as first argument.

It reads no setting and no file of the user's until that pipe tells it to go.
"""

import importlib
import os
import sys
from contextlib import suppress

# What `build`, `run` and `test` import as they go.
SLOW_MODULES = (
    *("kbuild.request", "guest.guest", "guest.payload", "runs.as_json", "runs.terminal"),
    *("suites.command", "suites.user_code", "suites.guest_tests.suite"),
    *("workflows.guests", "workflows.repeat", "workflows.testing"),
)


def _stand_by() -> None:
    from patchbed import tasks
    from patchbed.__main__ import main

    tasks.load()
    for name in SLOW_MODULES:
        importlib.import_module(f"patchbed.{name}")
    with os.fdopen(int(sys.argv.pop(1)), "rb") as pipe:
        is_wanted = pipe.read(1)
    if is_wanted:
        main()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # `watch` reports that.
        _stand_by()
