"""A running guest: its commands, its files and its kernel log."""

import contextlib
import secrets
import shlex
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from patchbed.errors import BadInput, CheckFailed
from patchbed.files import printable
from patchbed.guest import archive, flush, images, kernel_log
from patchbed.guest.console import Console
from patchbed.guest.loss import Loss, give_up
from patchbed.guest.machine import Machine, State
from patchbed.guest.reply import Reply
from patchbed.guest.ssh import Connection, Disconnected, Sink
from patchbed.kbuild.kernel import Kernel
from patchbed.settings import VmSettings

KILL_SECONDS = 3
QUIET_MS, MAX_QUIET_CHECKS = 100, 20
MAX_COMMAND_BYTES = 128 * 1024 - 1  # What execve() takes in one argument.
INLINE_BYTES = 1024  # Quoted, this still fits the 9000 bytes that Dropbear takes in a request.


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


class Guest:
    """A connection to a guest. A method that finds it dead ends its QEMU and raises Loss.

    Our own commands use busybox: under emulation, each further program is slow the first time.
    """

    def __init__(
        self, machine: Machine, state: State, kernel: Kernel, settings: VmSettings
    ) -> None:
        self.machine = machine
        self.state = state
        self.kernel = kernel
        self.settings = settings
        self.console = Console(machine.console)
        self.lost: Loss | None = None
        with self.watched():
            self.ssh = Connection(machine, state.port, settings)
        self._claim = contextlib.ExitStack()
        self._claim.enter_context(machine.claim())

    @property
    def description(self) -> str:
        return f"the guest runs {self.kernel} ({self.state.accel}, PMU: {self.state.pmu})"

    def close(self) -> None:
        """Disconnect. The guest keeps running."""
        self.ssh.close()
        self._claim.close()

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        try:
            yield
        except Disconnected as error:
            self.lost = self.lost or give_up(
                self.machine, self.state, self.kernel, self.console, str(error)
            )
            raise self.lost from None

    def run(
        self,
        command: str,
        *,
        copy: Sequence[Path] = (),
        fetch: Sequence[str] = (),
        into: Path = Path(),
        check: bool = True,
    ) -> Result:
        """Like stream(), but collect the output, and by default insist on success."""
        stdout, stderr = Reply(self.settings), Reply(self.settings)
        status = self.stream(command, stdout.add, stderr.add, copy=copy, fetch=fetch, into=into)
        result = Result(status, stdout.text, stderr.text)
        if check and status:
            raise CheckFailed(f"{command!r} exited with {status} in the guest\n{result.stderr}")
        return result

    def stream(
        self,
        command: str,
        out: Sink,
        err: Sink,
        *,
        stdin: Iterable[bytes] | None = None,
        copy: Sequence[Path] = (),
        fetch: Sequence[str] = (),
        into: Path = Path(),
    ) -> int:
        """Run a command line with `sh -c`, in a new folder that holds the copied files."""
        script = command.encode(errors="surrogateescape")
        if len(script) > MAX_COMMAND_BYTES:
            raise BadInput("the command is over 128 KiB long. Put it in a file, and --copy that.")
        members: dict[str, Path | bytes] = {"command": script}
        for path in copy:
            if members.setdefault(f"work/{path.absolute().name}", path) != path:
                raise BadInput(f"two of the files to copy are named {path.name}")

        if copy or len(script) > INLINE_BYTES or not command.isprintable():
            folder, prepare = self.upload(members), ""
            word = '"$(busybox cat ../command)"'
        else:
            folder, word = _new_folder(), shlex.quote(command)
            prepare = f"busybox mkdir -p {folder}/work && "
        # Not an empty pipe: `perf script`, for one, would read that in place of perf.data.
        redirect = "</dev/null" if stdin is None else ""
        line = f"{prepare}cd {folder}/work && {_group_leader(folder)} {word} {redirect}; exit $?"
        try:
            status = self.execute_openly(line, out, err, stdin=stdin or ())
        except (KeyboardInterrupt, BrokenPipeError):  # The guest may live on, for other commands.
            self._kill(folder)
            raise
        for name in fetch:
            try:
                self._fetch(PurePosixPath(folder, "work", name), into, err)
            except BadInput as error:
                if not status:
                    raise
                err(f"{error}\n".encode())  # The command's own failure is the news.
        self.chore(f"busybox rm -rf {folder}")
        return status

    def upload(self, members: Mapping[str, Path | bytes]) -> str:
        """Put files into a new folder in the guest, and return its path."""
        folder = _new_folder()
        line = f"busybox mkdir -p {folder}/work && tar -xoC {folder}"
        errors = Reply(self.settings)
        with archive.Upload(members) as chunks:
            if self.execute(line, _discard, errors.add, stdin=chunks):
                raise CheckFailed(f"cannot copy into the guest: {errors.text}")
        return folder

    def execute(self, line: str, out: Sink, err: Sink, *, stdin: Iterable[bytes] = ()) -> int:
        """Run one of patchbed's own command lines, which has a deadline wherever it is called."""
        with self._own_deadline(line):
            return self._execute(line, out, err, stdin)

    def chore(self, line: str) -> bytes:
        """The same, by Connection.chore()."""
        with self._own_deadline(line), self.watched():
            return self.ssh.chore(line)

    def _own_deadline(self, line: str) -> contextlib.AbstractContextManager[object]:
        seconds = max(self.settings.run_timeout, self.settings.boot_timeout)
        return self.ssh.deadline(seconds, f"patchbed's command {line[:60]!r}")

    def execute_openly(
        self, line: str, out: Sink, err: Sink, *, stdin: Iterable[bytes] = ()
    ) -> int:
        """Run a command line of the user's or of a test's. The caller sets its deadline.

        Any user can open its /dev/stdout, although Dropbear's pipes are root's alone.
        """
        pipes = "busybox chmod a+rw /proc/self/fd/[012]"
        return self._execute(f"{pipes}; {line}", out, err, stdin)

    def _execute(self, line: str, out: Sink, err: Sink, stdin: Iterable[bytes]) -> int:
        with self.watched():
            return self.ssh.pump(self.ssh.open(line), stdin, out, err)

    def read(self, path: str) -> bytes:
        return self.tool(f"busybox cat -- {shlex.quote(path)}")

    def flush(self) -> None:
        """Write what is cached to the host's images and shares, in case the guest hangs later.

        A test may leave a device suspended, so a flush that does not end is left to go on.
        """
        if self.state.writes_to_host:
            waiter = shlex.quote(f"{flush.SCRIPT} </dev/null >/dev/null 2>&1 & wait")
            line = f"busybox timeout {self.settings.hang_timeout} sh -c {waiter}"
            self.execute(line, _discard, _discard)
            images.note(self.machine, self.settings)

    def read_log(self) -> tuple[str, int | None]:
        """What the kernel has logged since the last call, and its taint flags.

        Another CPU may be halfway through a report. So after one, this reads on until the log
        has been quiet for a moment.
        """
        log, flags = self._read_to_marker()
        for _ in range(MAX_QUIET_CHECKS if kernel_log.has_start_of_report(log) else 0):
            self.wait(QUIET_MS)
            more, flags = self._read_to_marker()
            log += more
            if len(more.strip().splitlines()) == 1:  # the marker alone
                break
        return log, flags

    def _read_to_marker(self) -> tuple[str, int | None]:
        """Write a marker to the guest's log, and read the console until it appears there.

        So the log is complete, and a console that has gone quiet is never taken for a clean one.
        The flags are read first, so that the report behind each of them comes before the marker.
        """
        marker = f"patchbed: mark {secrets.token_hex(4)}"
        # Not the shell's `read`: it takes a byte at a time, and a sysctl ends after the first.
        line = f"busybox cat /proc/sys/kernel/tainted; echo {marker} >/dev/kmsg; : >/run/used"
        with (
            self.watched(),
            self.ssh.deadline(self.settings.hang_timeout, "reading the kernel log"),
        ):
            flags = self.chore(line)
            while (log := self.console.read_through(marker)) is None:
                self.ssh.check()
                time.sleep(0.005)
        return log, int(flags) if flags.strip().isdigit() else None

    def wait(self, milliseconds: int) -> None:
        """Let time pass by the guest's own clock, so that its timers have fired by the end."""
        if milliseconds:
            seconds = milliseconds / 1000 + self.settings.hang_timeout  # Its timers may be dead.
            with self.ssh.deadline(seconds, "a sleep in the guest"):
                self.chore(f"busybox usleep {milliseconds * 1000}")

    def _kill(self, folder: str) -> None:
        """End the command that stream() started in a folder, without waiting long for that."""

        def kill() -> None:
            with contextlib.suppress(Disconnected):
                # If the mark cannot be written, `:` would end the shell, and `true` does not.
                line = f"true >{folder}.killed; read group <{folder}/pid && kill -9 -$group"
                self.ssh.pump(self.ssh.open(line), (), _discard, _discard)

        (killer := threading.Thread(target=kill, daemon=True)).start()
        killer.join(KILL_SECONDS)

    def _fetch(self, path: PurePosixPath, into: Path, err: Sink) -> None:
        errors = Reply(self.settings)
        line = shlex.join(["tar", "-chC", str(path.parent), f"./{path.name}"])
        with tempfile.TemporaryFile(dir=into) as stream:  # /tmp may be in memory.
            if self.execute(line, stream.write, errors.add):
                raise BadInput(f"cannot fetch {path.name}: {errors.text.strip()}")
            stream.seek(0)
            for old, backup in archive.unpack(stream, path.name, into).items():
                message = printable(f"patchbed: {old} existed, and is kept as {backup}\n")
                err(message.encode())

    def tool(self, line: str, stdin: bytes = b"") -> bytes:
        """Run one of patchbed's own command lines, which must succeed, and return its output."""
        output, errors = Reply(self.settings), Reply(self.settings)
        if self.execute(line, output.add, errors.add, stdin=[stdin]):
            raise CheckFailed(f"{line!r} failed in the guest: {errors.text}")
        return bytes(output)


def _new_folder() -> str:
    return f"/tmp/patchbed-{secrets.token_hex(4)}"


def _group_leader(folder: str) -> str:
    """A command that runs the next word with `sh -c`, in a process group that _kill() can end.

    Dropbear may leave all of a connection's commands in its own group. A kill that comes
    before the group's number is written leaves a mark, and the command then does not start.
    """
    script = f'echo $$ >../pid && [ ! -e {folder}.killed ] && sh -c "$1"; exit $?'
    return f"busybox setsid /bin/sh -c {shlex.quote(script)} sh"  # `sh` alone is busybox's.


def _discard(_: bytes) -> None:
    pass
