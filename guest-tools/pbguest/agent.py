"""Serves the host's calls, one JSON line each way. patchbed.guest.remote is the other end."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import json
import os
import sys
import traceback
from typing import Any

from pbguest import wire


class Agent:
    def __init__(self) -> None:
        self._objects: dict[int, object] = {wire.AGENT: self}
        self._last_handle = wire.AGENT
        self._cpus = os.sched_getaffinity(0)

    def serve(self, line: bytes) -> str:
        try:
            target, args, kwargs = json.loads(line, object_hook=self._decode)
            value = self._find(*target)(*args, **kwargs)
            return json.dumps({"value": value}, default=self._encode)
        except Exception as error:
            errno = error.errno if isinstance(error, OSError) else None
            details = {
                "kind": type(error).__name__,
                "message": str(error).removeprefix(f"[Errno {errno}] "),
                "errno": errno,
                "traceback": "".join(traceback.format_tb(error.__traceback__)),
            }
            return json.dumps({"error": details})

    def reset(self) -> None:
        objects, self._objects = self._objects, {wire.AGENT: self}
        with contextlib.ExitStack() as stack:
            stack.callback(os.sched_setaffinity, 0, self._cpus)
            for close in filter(None, (getattr(held, "close", None) for held in objects.values())):
                stack.callback(close)

    def _find(self, handle: int | None, path: list[str]) -> Any:
        """Follow attributes from an object, or from a module: ours, or else any other."""
        if handle is not None:
            return functools.reduce(getattr, path, self._objects[handle])
        ours = f"pbguest.{path[0]}"
        module = importlib.import_module(ours if importlib.util.find_spec(ours) else path[0])
        return functools.reduce(getattr, path[1:], module)

    def _encode(self, value: object) -> object:
        if dataclasses.is_dataclass(value):
            return {wire.RECORD: vars(value)}
        with contextlib.suppress(TypeError):
            return wire.encode(value)
        self._last_handle += 1
        self._objects[self._last_handle] = value
        return {wire.HANDLE: self._last_handle}

    def _decode(self, value: dict[str, Any]) -> object:
        return self._find(*value[wire.HANDLE]) if wire.HANDLE in value else wire.decode(value)


def main() -> None:
    # Keep the channel to ourselves: what we call, or start, may read and print.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    agent = Agent()
    try:
        for line in requests:
            print(agent.serve(line), file=replies, flush=True)
    finally:
        agent.reset()


if __name__ == "__main__":
    main()
