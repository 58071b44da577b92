"""Python in the guest, called as if it were here. pbguest.agent is the other end."""

import builtins
import json
from types import SimpleNamespace
from typing import Any

from patchbed.errors import CheckFailed
from patchbed.guest.archive import CHUNK_BYTES
from patchbed.guest.guest import Guest
from patchbed.guest.reply import Reply
from pbguest import wire

__tracebackhide__ = True  # pytest shows the test's line and the guest's traceback instead.


class RemoteError(Exception):
    """An exception in the guest, of a kind that the host does not have."""


class Remote:
    """A module, function or object in the guest. Only calling it crosses the wire.

    Plain values and dataclasses come back as copies, and anything else as a Remote.
    """

    def __init__(self, agent: "Agent", handle: int | None, path: tuple[str, ...] = ()) -> None:
        self._agent = agent
        self._target = handle, path

    def __getattr__(self, name: str) -> "Remote":
        if name.startswith("_"):
            raise AttributeError(name)
        handle, path = self._target
        return Remote(self._agent, handle, (*path, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._agent.call(self._target, args, kwargs)

    def __bool__(self) -> bool:
        raise TypeError(f"{self!r} is not a value. Call it, or use guest.builtins.getattr().")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return f"<in the guest: {self._target}>"


class Agent:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        with guest.watched():
            self._channel = guest.ssh.open("exec python3 -m pbguest.agent")
        self.modules = Remote(self, None)

    @property
    def alive(self) -> bool:
        return not (self._channel.eof_received or self._channel.closed)

    def call(self, target: object, args: object, kwargs: object) -> Any:
        request = json.dumps([target, args, kwargs], default=self._encode)
        with self._guest.watched(), self._guest.ssh.guarded():
            if not (line := self._exchange(f"{request}\n".encode())).endswith(b"\n"):
                self._guest.ssh.check()
                complaint = Reply(self._guest.settings)
                while chunk := self._channel.recv_stderr(CHUNK_BYTES):
                    complaint.add(chunk)
                raise CheckFailed(f"Python in the guest died\n{complaint.text}")
        reply = json.loads(line, object_hook=self._decode)
        if "error" in reply:
            raise _exception(**reply["error"])
        return reply["value"]

    def reset(self) -> None:
        """Close all that was opened in the guest, newest first."""
        self.call([wire.AGENT, ["reset"]], [], {})

    def _exchange(self, request: bytes) -> bytearray:
        """Send a line and receive one. paramiko's sendall() and readline() are quadratic."""
        for start in range(0, len(request), CHUNK_BYTES):
            self._channel.sendall(request[start : start + CHUNK_BYTES])
        reply = Reply(self._guest.settings)
        while not reply.endswith(b"\n") and (chunk := self._channel.recv(CHUNK_BYTES)):
            reply.add(chunk)
        return reply

    def _encode(self, value: object) -> object:
        return {wire.HANDLE: value._target} if isinstance(value, Remote) else wire.encode(value)

    def _decode(self, value: dict[str, Any]) -> object:
        if wire.HANDLE in value:
            return Remote(self, value[wire.HANDLE])
        if wire.RECORD in value:
            return SimpleNamespace(**value[wire.RECORD])
        return wire.decode(value)


def _exception(kind: str, message: str, errno: int | None, traceback: str) -> Exception:
    local = getattr(builtins, kind, None)
    if errno is not None:
        error: Exception = OSError(errno, message)
    elif local in (ValueError, KeyError, TypeError, AttributeError, TimeoutError):
        error = local(message)
    else:
        error = RemoteError(f"{kind}: {message}")
    error.add_note(f"In the guest:\n{traceback}")
    return error
