"""Running other programs.

A tool gets a known environment, a deadline and a limit on its output. It runs in a process group
of its own, which ends with the command, and before our locks are free even if we are killed.
"""

import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from patchbed.errors import HostError
from patchbed.workspace import PROGRAM

Command = Sequence[str | Path]

DISK_FULL = re.compile("No space left on device|Out of diskspace|Disk quota exceeded")
ONE_PIPE = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

# The user's variables that a tool gets: where to find programs and their parts, and the network.
INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|PKG_CONFIG_PATH|APT_CONFIG|SSL_CERT_(FILE|DIR)"
    r"|RUST_LIB_SRC|LIBCLANG_PATH|(?i:(https?|ftp|all|no)_proxy)"
)
# It leads a tool's process group, and holds our locks. Its input ends only if we are killed.
GUARD = "trap '' HUP INT TERM; read -r _; kill -TERM 0; sleep 0.1; kill -KILL 0"
GRACE_SECONDS = 20  # for an interrupted child to clean up


@dataclass(frozen=True)
class Limits:
    seconds: int  # for the whole command
    quiet_seconds: int  # between two pieces of its output
    output_bytes: int


TOOL = Limits(3600, 3600, 1 << 30)  # a program of the host, such as git or mmdebstrap
SCRIPT = Limits(300, 300, 64 << 20)  # a tree's own script, or a tool that reads what a tree made
BUILD = Limits(24 * 3600, 3600, 256 << 20)

cancellation = ContextVar[threading.Event | None]("cancellation", default=None)  # of this thread
_held_locks: set[int] = set()  # the descriptors of the locks that no tool may outlive
_passing_locks = threading.Lock()  # No thread may close one while another passes it on.
# For each child, what interrupts it, and the cancellation of the thread that waits for it.
_running: dict[Callable[[], None], threading.Event | None] = {}


class CommandFailed(HostError):
    def __init__(self, command: Command, status: int, stderr: str) -> None:
        self.returncode = status
        self.stderr = stderr.strip()
        tail = "\n".join(self.stderr.splitlines()[-15:])
        super().__init__(f"this command failed: {shlex.join(map(str, command))}\n{tail}")


class OverLimit(HostError):
    def __init__(self, command: Command, what: str) -> None:
        words = list(map(str, command))
        inner = words[words.index("--") + 1 :] if words[0] == "bwrap" else words
        super().__init__(f"this command {what}, so it was stopped: {shlex.join(inner)}")


def which(program: str) -> str | None:
    """Find a program, also in sbin, which Debian leaves off an ordinary user's PATH."""
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


def environment() -> dict[str, str]:
    """Return the environment of a tool. Any other variable could change its results."""
    kept = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
    return kept | {"LC_ALL": "C"}


def run(
    command: Command,
    *,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    limits: Limits = TOOL,
    may_prompt: bool = False,
) -> str:
    """Run a tool to its end and return its output, or raise CommandFailed.

    One that `may_prompt` for a password stays in our process group, which has the terminal.
    """
    start, pipe = spawn if may_prompt else _in_group, subprocess.PIPE
    stdout, stderr = bytearray(), bytearray()
    env = environment() if env is None else env
    with (
        _as_file(stdin) as given,
        start(command, stdin=given, stdout=pipe, stderr=pipe, cwd=cwd, env=env) as child,
    ):
        for source, data in _output(command, child, limits):
            (stdout if source is child.stdout else stderr).extend(data)
    if child.returncode:
        failure = CommandFailed(command, child.returncode, stderr.decode(errors="replace"))
        if DISK_FULL.search(failure.stderr):  # Not CommandFailed, which callers blame on input.
            raise HostError(f"No space left on device, so {failure}")
        raise failure
    return os.fsdecode(bytes(stdout))


def attempt(
    command: Command,
    *,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    limits: Limits = TOOL,
) -> tuple[int, str]:
    """Run a tool that may well fail. Return its status and all that it printed."""
    env = environment() if env is None else env
    with (
        _as_file(stdin) as given,
        _in_group(command, cwd=cwd, env=env, **ONE_PIPE | {"stdin": given}) as child,
    ):
        printed = b"".join(data for _, data in _output(command, child, limits))
    return child.returncode, os.fsdecode(printed)


def logged(
    command: Command,
    log: Path,
    *,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], object] = lambda _: None,
) -> tuple[int, list[str]]:
    """Run a build to its end, and add all that it prints to a log. Return its status and lines."""
    lines, unfinished = [], bytearray()

    def add(raw: bytes | bytearray) -> None:
        lines.append(line := raw.decode(errors="replace").rstrip())
        print(line, file=file)
        on_line(line)

    with (
        log.open("a", buffering=1, encoding="utf-8") as file,
        _in_group(command, cwd=cwd, env=env, **ONE_PIPE) as child,
    ):
        print("$", shlex.join(map(str, command)), file=file)
        for _, data in _output(command, child, BUILD):
            unfinished += data
            if b"\n" in data:
                *whole, unfinished = unfinished.split(b"\n")
                for raw in whole:
                    add(raw)
        if unfinished:
            add(unfinished)
    return child.returncode, lines


@contextmanager
def spawn(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program that works for the user at the terminal, such as gdb or pytest.

    It has their environment and no deadline. It gets SIGTERM on an exception, or if we are killed.
    """
    tied = ["setpriv", "--pdeathsig=TERM", "--", *_found(command)]
    with subprocess.Popen(tied, **options) as child, _interrupted_by(child.terminate, child):
        yield child


@contextmanager
def holding(lock: int) -> Iterator[None]:
    """If we are killed, keep a lock's descriptor open until the tools of this block have ended."""
    _held_locks.add(lock)
    try:
        yield
    finally:
        with _passing_locks:
            _held_locks.discard(lock)


def end_children() -> None:
    """End the children of other threads, since Ctrl-C interrupts only the main one.

    Work in the background keeps its own, until it is cancelled.
    """
    for interrupt, cancelled in _running.copy().items():
        if not cancelled or cancelled.is_set():
            interrupt()


def raise_if_cancelled() -> None:
    """Interrupt a thread that has been cancelled, as Ctrl-C does the main one."""
    if (event := cancellation.get()) and event.is_set():
        raise KeyboardInterrupt


@contextmanager
def _in_group(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a tool in a new process group, all of which is killed when the block ends."""
    found, quiet = _found(command), subprocess.DEVNULL
    with _passing_locks:
        guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD],
            stdin=subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            env={"PATH": os.defpath},
            pass_fds=tuple(_held_locks.copy()),
            process_group=0,
        )
    with guard:

        def interrupt() -> None:
            with suppress(ProcessLookupError):  # Until the guard is reaped, that id is ours.
                os.killpg(guard.pid, signal.SIGTERM)

        try:
            with (
                subprocess.Popen(found, process_group=guard.pid, **options) as child,
                _interrupted_by(interrupt, child),
            ):
                yield child
        finally:
            os.killpg(guard.pid, signal.SIGKILL)


@contextmanager
def _interrupted_by(
    interrupt: Callable[[], None], child: "subprocess.Popen[bytes]"
) -> Iterator[None]:
    _running[interrupt] = cancellation.get()
    try:
        yield
        raise_if_cancelled()  # What a child did when it was ended is no result.
    except BaseException:
        interrupt()
        try:
            child.wait(timeout=GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            child.kill()
        raise
    finally:
        del _running[interrupt]


def _output(
    command: Command, child: "subprocess.Popen[bytes]", limits: Limits
) -> Iterator[tuple[object, bytes]]:
    """Yield what a child prints, with the pipe that it came from, until the child has ended."""
    size, spent, quiet = 0, 0.0, 0.0
    with selectors.PollSelector() as pipes:
        for pipe in filter(None, (child.stdout, child.stderr)):
            pipes.register(pipe, selectors.EVENT_READ)
        while True:
            ended, began = child.poll() is not None, time.monotonic()
            ready = pipes.select(0 if ended else 1) if pipes.get_map() else []
            if ended and not ready:  # What it left in the background may still hold a pipe.
                return
            if not pipes.get_map():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(timeout=1)
            for key, _ in ready:
                if data := os.read(key.fd, 1 << 16):
                    size += len(data)
                    yield key.fileobj, data
                else:
                    pipes.unregister(key.fileobj)
            waited = min(time.monotonic() - began, 2)  # Time spent suspended does not count.
            spent, quiet = spent + waited, 0 if ready else quiet + waited
            if spent > limits.seconds:
                raise OverLimit(command, f"did not end within {limits.seconds} s")
            if quiet > limits.quiet_seconds:
                raise OverLimit(command, f"printed nothing for {limits.quiet_seconds} s")
            if size > limits.output_bytes:
                raise OverLimit(command, f"printed over {limits.output_bytes >> 20} MiB")


@contextmanager
def _as_file(content: bytes) -> Iterator[IO[bytes] | int]:
    if not content:
        yield subprocess.DEVNULL
        return
    with open(os.memfd_create("stdin"), "w+b") as file:  # noqa: PTH123 (it is a descriptor)
        file.write(content)
        file.seek(0)
        yield file


def _found(command: Command) -> Command:
    if (program := which(str(command[0]))) is None:
        raise HostError(f"{command[0]} is not installed. Run: {PROGRAM} doctor")
    return [program, *command[1:]]
