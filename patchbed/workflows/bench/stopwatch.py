"""Timing a whole command, from its start to a line of its output or to its end."""

import os
import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.errors import HostError


@dataclass(frozen=True)
class Measurement:
    seconds: float
    mebibytes: float = 0  # the peak memory of its own process, up to the matching line
    own_seconds: float = 0  # its CPU time up to there, without that of its children


@dataclass(frozen=True)
class Stopwatch:
    log: Path
    env: Mapping[str, str]

    def time(self, command: process.Command, cwd: Path, *, until: str = "") -> Measurement:
        """Time up to the first line that matches `until`, or to the end. It must exit with 0."""
        typed, at_match = shlex.join(map(str, command)), None
        with self.log.open("a", buffering=1, encoding="utf-8") as log:
            print("$", typed, file=log)
            started = time.monotonic()
            with process.spawn(command, cwd=cwd, env=self.env, **process.ONE_PIPE) as child:
                for raw in child.stdout or ():
                    seconds, line = time.monotonic() - started, raw.decode(errors="replace")
                    if until and not at_match and re.search(until, line):
                        at_match = Measurement(seconds, _peak_memory(child.pid), _cpu(child.pid))
                    print(f"{seconds:8.2f} {line.rstrip()}", file=log)
            whole = Measurement(time.monotonic() - started)
        if child.returncode:
            raise HostError(
                f"this command exited with {child.returncode}: {typed}\nLog: {self.log}"
            )
        if until and not at_match:
            raise HostError(f"this command never printed {until!r}: {typed}\nLog: {self.log}")
        return at_match or whole


def _peak_memory(pid: int) -> float:
    """A process's peak resident memory in MiB, or 0 if it has just ended."""
    found = re.search(r"^VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else 0


def _cpu(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, fields[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")
