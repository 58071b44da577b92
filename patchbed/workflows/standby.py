"""Starting a `patchbed` command early, so that Python has loaded it when it is needed."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from patchbed import process, python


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
    command = [*python.module("patchbed.standby"), str(theirs), *words]
    with (
        os.fdopen(theirs, "rb") as their_end,
        process.spawn(command, pass_fds=[theirs]) as child,
        os.fdopen(ours, "wb", buffering=0) as our_end,
    ):
        their_end.close()
        yield Standby(child, our_end)
