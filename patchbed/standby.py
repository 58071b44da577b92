"""A `patchbed` command that is started early, so that Python has loaded it when it is needed.

It reads no setting and no file of the user's until it is told to go.
"""

import importlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from patchbed import process, python

# What `build`, `run` and `test` import as they go.
SLOW_MODULES = (
    *("kbuild.request", "guest.guest", "guest.payload", "runs.as_json", "runs.terminal"),
    *("suites.command", "suites.user_code", "suites.guest_tests.suite"),
    *("workflows.guests", "workflows.repeat", "workflows.testing"),
)


@dataclass(frozen=True)
class Standby:
    child: "subprocess.Popen[bytes]"
    _pipe: BinaryIO

    def go(self) -> None:
        with suppress(BrokenPipeError):  # Its status says what became of it.
            self._pipe.write(b"\n")

    def cancel(self) -> None:
        """Interrupt it as Ctrl-C would, and wait until it has cleaned up."""
        self.child.terminate()
        self.child.wait()


@contextmanager
def prepared(words: Sequence[str]) -> Iterator[Standby]:
    """If it was not told to go, it ends with the block and has done nothing."""
    theirs, ours = os.pipe()
    command = [*python.module(__name__), str(theirs), *words]
    with (
        os.fdopen(theirs, "rb") as their_end,
        process.spawn(command, pass_fds=[theirs]) as child,
        os.fdopen(ours, "wb", buffering=0) as our_end,
    ):
        their_end.close()
        yield Standby(child, our_end)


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
