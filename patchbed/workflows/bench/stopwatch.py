"""Timing a whole command, from its start to a line of its output or to its end."""

import os
import re
import resource
import shlex
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from patchbed import process
from patchbed.errors import HostError


@dataclass(frozen=True)
class Measurement:
    seconds: float
    mebibytes: float = 0  # the peak memory of its own process, up to the matching line
    own_seconds: float = 0  # its CPU time up to there, without that of its children
    cpu_seconds: float = 0  # with that of its children, if it was timed to its end
    output: str = ""  # likewise


@dataclass
class Running:
    """A command that is under way. Its output is logged as it is read."""

    child: "subprocess.Popen[bytes]"
    typed: str
    log: TextIO
    started: float
    lines: list[str] = field(default_factory=list)

    def read_to(self, pattern: str) -> float:
        """Return the time of the next line that matches, by time.monotonic()."""
        for now, line in self._read():
            if re.search(pattern, line):
                return now
        self.finish()
        raise self._failure(f"never printed {pattern!r}")

    def finish(self) -> None:
        """Read to its end. It must exit with 0."""
        for _ in self._read():
            pass
        if status := self.child.wait():
            raise self._failure(f"exited with {status}")

    def stop(self) -> None:
        self.child.terminate()
        for _ in self._read():
            pass

    def _read(self) -> Iterator[tuple[float, str]]:
        for raw in self.child.stdout or ():
            now, line = time.monotonic(), raw.decode(errors="replace")
            print(f"{now - self.started:8.2f} {line.rstrip()}", file=self.log)
            self.lines.append(line)
            yield now, line

    def _failure(self, what: str) -> HostError:
        return HostError(f"this command {what}: {self.typed}\nLog: {self.log.name}")


@dataclass(frozen=True)
class Stopwatch:
    log: Path
    env: Mapping[str, str]

    def time(self, command: process.Command, cwd: Path, *, until: str = "") -> Measurement:
        """Time up to the first line that matches `until`, or to the end. It must exit with 0."""
        at_match, before = None, _children_cpu()
        with self.start(command, cwd) as it:
            if until:
                seconds, pid = it.read_to(until) - it.started, it.child.pid
                at_match = Measurement(seconds, _peak_memory(pid), _cpu(pid))
            it.finish()
        seconds, cpu = time.monotonic() - it.started, _children_cpu() - before
        return at_match or Measurement(seconds, cpu_seconds=cpu, output="".join(it.lines))

    @contextmanager
    def start(self, command: process.Command, cwd: Path) -> Iterator[Running]:
        """If the command has not ended with the block, it gets SIGTERM."""
        typed = shlex.join(map(str, command))
        with self.log.open("a", buffering=1, encoding="utf-8") as log:
            print("$", typed, file=log)
            started = time.monotonic()
            with process.spawn(command, cwd=cwd, env=self.env, **process.ONE_PIPE) as child:
                yield (running := Running(child, typed, log, started))
                running.stop()


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _peak_memory(pid: int) -> float:
    """A process's peak resident memory in MiB, or 0 if it has just ended."""
    found = re.search(r"^VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else 0


def _cpu(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, fields[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")
