"""Starting a `patchbed` command early, so that Python has loaded it when it is needed."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from patchbed import process, python


@dataclass(frozen=True)
class Standby:
    child: "subprocess.Popen[bytes]"
    _pipe: BinaryIO

    def go(self, saved: Iterable[Path]) -> None:
        with suppress(BrokenPipeError), self._pipe:  # Its status says what became of it.
            self._pipe.write(b"\0".join([b"go", *map(os.fsencode, saved)]))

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
        os.fdopen(ours, "wb") as our_end,
    ):
        their_end.close()
        yield Standby(child, our_end)
