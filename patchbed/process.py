"""Child processes that end when we are interrupted or killed."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from patchbed.errors import HostError
from patchbed.workspace import PROGRAM

Command = Sequence[str | Path]

DISK_FULL = re.compile("No space left on device|Out of diskspace|Disk quota exceeded")
ONE_PIPE = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

_children: set["subprocess.Popen[bytes]"] = set()


def which(program: str) -> str | None:
    """Find a program, also in sbin, which Debian leaves off an ordinary user's PATH."""
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


@contextmanager
def spawn(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Like Popen. On an exception, the child gets SIGTERM and some time to clean up."""
    program = which(str(command[0]))
    if program is None:
        raise HostError(f"{command[0]} is not installed. Run: {PROGRAM} doctor")
    # If patchbed is killed its locks are freed, so a make that lived on would race with the next.
    tied = ["setpriv", "--pdeathsig=TERM", "--", program, *command[1:]]
    with subprocess.Popen(tied, **options) as child:
        try:
            _children.add(child)
            yield child
        except BaseException:
            child.terminate()
            try:
                child.wait(timeout=20)
            except subprocess.TimeoutExpired:
                child.kill()
            raise
        finally:
            _children.discard(child)


def end_children() -> None:
    """End every child. Ctrl-C interrupts only the main thread, so others need this."""
    for child in _children.copy():
        child.terminate()


class CommandFailed(HostError):
    def __init__(self, command: Command, status: int, stderr: str) -> None:
        self.returncode = status
        self.stderr = stderr.strip()
        tail = "\n".join(self.stderr.splitlines()[-15:])
        super().__init__(f"this command failed: {shlex.join(map(str, command))}\n{tail}")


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
        if DISK_FULL.search(failure.stderr):  # Not CommandFailed, which callers blame on input.
            raise HostError(f"No space left on device, so {failure}")
        raise failure
    return os.fsdecode(stdout)


def logged(
    command: Command,
    log: Path,
    *,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], object] = lambda _: None,
) -> tuple[int, list[str]]:
    """Run a command to its end, with all that it prints added to a log. Return status and lines."""
    lines = []
    with (
        log.open("a", buffering=1, encoding="utf-8") as file,
        spawn(command, cwd=cwd, env=env, **ONE_PIPE) as child,
    ):
        print("$", shlex.join(map(str, command)), file=file)
        for raw in child.stdout or ():
            lines.append(line := raw.decode(errors="replace").rstrip())
            print(line, file=file)
            on_line(line)
    return child.returncode, lines
