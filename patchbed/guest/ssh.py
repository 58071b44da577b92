"""An SSH connection that never waits for ever on a guest that has died."""

import contextlib
import logging
import secrets
import select
import socket
import threading
from collections.abc import Callable, Iterable, Iterator

import paramiko

from patchbed.guest import keys
from patchbed.guest.machine import Machine
from patchbed.guest.watchdog import Watchdog
from patchbed.settings import VmSettings

FOR_EVER = 10**7  # seconds
FEED_BYTES = 1 << 16  # paramiko copies all that it has not sent yet, for each packet.
CHORE_BYTES = 1 << 16  # of output

Sink = Callable[[bytes], object]

# We report a broken connection ourselves, with its cause.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class Disconnected(Exception):
    """The connection is gone. The message says why."""


class Connection:
    """A watchdog closes it when QEMU exits, the guest falls silent or a deadline passes."""

    def __init__(self, machine: Machine, port: int, settings: VmSettings) -> None:
        self._hang_timeout = hang_timeout = settings.hang_timeout
        self._watchdog = Watchdog(machine, settings)
        self._heard = 0.0
        self._deadlines: dict[object, tuple[float, str]] = {}
        self._cause = ""
        self._closed = threading.Event()
        self._idle_shells: list[paramiko.Channel] = []
        if cause := self._watchdog.trouble():  # It may have flooded its console while left alone.
            raise Disconnected(cause)
        try:
            self._socket = socket.create_connection(("127.0.0.1", port), timeout=hang_timeout)
        except OSError as error:
            raise Disconnected(f"the guest takes no connection: {error}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport = paramiko.Transport(self._socket)
        for name in ("banner", "handshake", "auth", "channel"):  # The watchdog sees to these.
            setattr(self._transport, f"{name}_timeout", FOR_EVER)
        threading.Thread(target=self._guard, daemon=True).start()
        with self.guarded():
            self._transport.connect(
                hostkey=keys.load(machine.folder, "host_key"),
                username="root",
                pkey=keys.load(machine.folder, "client_key"),
            )
        threading.Thread(target=self._ping, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._transport.close()

    def deadline(self, seconds: float, what: str) -> contextlib.AbstractContextManager[object]:
        return self.countdown(seconds, f"{what} did not end within {seconds:g} s")

    @contextlib.contextmanager
    def countdown(self, seconds: float, cause: str) -> Iterator[Callable[[], None]]:
        """Give the guest up if the time runs out. Calling the yielded function restarts it."""

        def restart() -> None:
            self._deadlines[restart] = self._watchdog.now() + seconds, cause

        restart()
        try:
            yield restart
        finally:
            del self._deadlines[restart]

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn paramiko's many ways to fail into Disconnected."""
        try:
            yield
        except (OSError, EOFError, paramiko.SSHException) as error:
            if self._transport.is_authenticated() and not self._cause:
                raise  # Not the connection's doing: our own output was closed, say.
            self._closed.wait(1)  # QEMU's sockets close just before it is seen to be gone.
            self.close()
            raise Disconnected(
                self._cause or f"the connection to the guest broke: {error!r}"
            ) from None

    def check(self) -> None:
        with self.guarded():
            if self._cause or not self._transport.is_active():
                raise EOFError

    def open(
        self, command: str, *, terminal: tuple[str, int, int] | None = None
    ) -> paramiko.Channel:
        with self.guarded():
            channel = self._transport.open_session()
            if terminal:
                channel.get_pty(*terminal)
            channel.exec_command(command)
        return channel

    def pump(self, channel: paramiko.Channel, stdin: Iterable[bytes], out: Sink, err: Sink) -> int:
        """Carry a command's input and output until it ends, and return its status."""
        threading.Thread(target=_feed, args=(channel, stdin), daemon=True).start()
        with self.guarded(), channel:
            while True:
                ended = channel.eof_received or channel.closed
                if channel.recv_ready():
                    out(channel.recv(1 << 16))
                elif channel.recv_stderr_ready():
                    err(channel.recv_stderr(1 << 16))
                elif ended:
                    break
                else:
                    select.select([channel], [], [], 0.5)
            status = channel.recv_exit_status()
        if status < 0:  # It was killed by a signal, or we were cut off.
            self.check()
            return 255
        return status

    def chore(self, line: str) -> bytes:
        """Return the output of a short command line that may be run twice, and reads no input.

        One shell serves them all: under emulation, a session costs more than such a command.
        """
        while True:
            try:
                shell, is_new = self._idle_shells.pop(), False
            except IndexError:
                shell, is_new = self.open("exec busybox sh 2>/dev/null"), True
            with self.guarded():
                output, is_whole = _ask(shell, line)
            if is_whole:
                self._idle_shells.append(shell)
                return output
            self.check()
            if is_new:
                return output

    def _ping(self) -> None:
        """Any answer, even a refusal, shows that the guest's user space still runs."""
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            while self._transport.is_active() and not self._closed.is_set():
                self._heard = self._watchdog.now()
                self._closed.wait(min(2, self._hang_timeout / 4))
                self._transport.global_request("keepalive@openssh.com", wait=True)

    def _guard(self) -> None:
        while not self._closed.wait(0.1):
            now = self._watchdog.now()
            if cause := self._watchdog.trouble():
                self._cause = cause
            elif now - self._heard > self._hang_timeout:
                self._cause = f"the guest hung: no answer for {self._hang_timeout} s"
            else:
                deadlines = self._deadlines.copy().values()
                self._cause = next((why for end, why in deadlines if now > end), "")
            if self._cause:
                self.close()


def _ask(shell: paramiko.Channel, line: str) -> tuple[bytes, bool]:
    """Return a line's output, and whether that is all of it. If not, the shell is closed."""
    end, output = f"{secrets.token_hex(8)}\n".encode(), b""
    with contextlib.suppress(OSError):  # A test may have killed it.
        shell.sendall(f"{line}\necho ".encode() + end)
    while len(output) < CHORE_BYTES and (chunk := shell.recv(CHORE_BYTES)):
        if (output := output + chunk).endswith(end):
            return output.removesuffix(end), True
    shell.close()
    return output, False


def _feed(channel: paramiko.Channel, chunks: Iterable[bytes]) -> None:
    with contextlib.suppress(OSError, EOFError):  # A command need not read its input.
        for chunk in chunks:
            for start in range(0, len(chunk), FEED_BYTES):
                channel.sendall(chunk[start : start + FEED_BYTES])
        channel.shutdown_write()
