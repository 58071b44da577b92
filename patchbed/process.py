"""Child processes that end when we are interrupted or killed."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from patchbed.errors import HostError
from patchbed.workspace import PROGRAM

Command = Sequence[str | Path]

DISK_FULL = re.compile("No space left on device|Out of diskspace|Disk quota exceeded")


def which(program: str) -> str | None:
    """Find a program, also in sbin, which Debian leaves off an ordinary user's PATH."""
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


@contextmanager
def spawn(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Popen, but an exception asks the child to stop, so that it can clean up, and waits."""
    program = which(str(command[0]))
    if program is None:
        raise HostError(f"{command[0]} is not installed. Run: {PROGRAM} doctor")
    # If we are killed, our locks go. A make that went on would then race with the next one.
    tied = ["setpriv", "--pdeathsig=TERM", "--", program, *command[1:]]
    with subprocess.Popen(tied, **options) as child:
        try:
            yield child
        except BaseException:
            child.terminate()
            try:
                child.wait(timeout=20)
            except subprocess.TimeoutExpired:
                child.kill()
            raise


class CommandFailed(HostError):
    def __init__(self, command: Command, status: int, stderr: str) -> None:
        self.returncode = status
        self.stderr = stderr.strip()
        tail = "\n".join(self.stderr.splitlines()[-15:])
        super().__init__(f"this failed: {shlex.join(map(str, command))}\n{tail}")


def run(
    command: Command,
    *,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run a command to its end and return its output, or raise CommandFailed."""
    pipe = subprocess.PIPE
    with spawn(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env) as child:
        stdout, stderr = child.communicate(stdin)
    if child.returncode:
        failure = CommandFailed(command, child.returncode, stderr.decode(errors="replace"))
        if DISK_FULL.search(failure.stderr):  # Callers would blame the command's input.
            raise HostError(f"No space left on device, so {failure}")
        raise failure
    return os.fsdecode(stdout)
