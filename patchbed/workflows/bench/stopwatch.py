"""Timing a whole command, as someone who types it would."""

import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.errors import HostError


@dataclass(frozen=True)
class Lap:
    seconds: float
    mebibytes: float = 0  # the most that its own process had held by the awaited line


@dataclass(frozen=True)
class Stopwatch:
    log: Path
    env: Mapping[str, str]

    def time(self, command: process.Command, cwd: Path, *, until: str = "") -> Lap:
        """To the first line that matches `until`, or else to its end. It must succeed."""
        typed, lap = shlex.join(map(str, command)), None
        with self.log.open("a", buffering=1, encoding="utf-8") as log:
            print("$", typed, file=log)
            started = time.monotonic()
            with process.spawn(command, cwd=cwd, env=self.env, **process.ONE_PIPE) as child:
                for raw in child.stdout or ():
                    seconds, line = time.monotonic() - started, raw.decode(errors="replace")
                    if until and not lap and re.search(until, line):
                        lap = Lap(seconds, _peak(child.pid))
                    print(f"{seconds:8.2f} {line.rstrip()}", file=log)
            whole = Lap(time.monotonic() - started)
        if child.returncode:
            raise HostError(f"this exited with {child.returncode}: {typed}\nLog: {self.log}")
        if until and not lap:
            raise HostError(f"this never printed {until!r}: {typed}\nLog: {self.log}")
        return lap or whole


def _peak(pid: int) -> float:
    """Nothing, if the process has just ended."""
    found = re.search(r"^VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else 0
