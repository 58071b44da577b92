"""One recording: the start hook, the command with its records and intervals, the end hook."""

import codecs
import contextlib
import os
import select
import signal
import time
from collections.abc import Callable, Iterable

from pbguest.record import shell
from pbguest.record.counters import Counters
from pbguest.record.plan import END, INTERVAL, START, Options, Plan
from pbguest.record.script import PRINTK, Script
from pbguest.session import Command, Rings
from pbguest.ubpf.hooks import Hooks
from pbguest.ubpf.memory import Fault

POLL_NS = 100_000_000
STDIN = 0

Emit = Callable[[Iterable[dict[str, object]]], object]


class Recording:
    """All that it opens goes onto `stack`."""

    def __init__(
        self, plan: Plan, options: Options, emit: Emit, stack: contextlib.ExitStack
    ) -> None:
        self._emit, self._interval, self._samples = emit, options["interval_ms"] * 1_000_000, 0
        line = options["command"]
        self._command = Command(shell.arguments(line), quiet=True, apart=True) if line else None
        in_kernel = stack.enter_context(contextlib.ExitStack())
        self._rings = stack.enter_context(Rings(None if options["all_cpus"] else self._command))
        self._script = Script(plan, options, self._rings, in_kernel)

        pid = self._command.pid if self._command and options["task_counters"] else None
        maps, emulated = self._script.maps, options["emulated_pmu"]
        self._counters = [
            Counters(maps[spec["name"]], spec["attr"], stack, pid=pid, emulated=emulated)
            for spec in plan["maps"]
            if spec["attr"]
        ]
        decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._hooks = Hooks(
            plan["hooks"],
            maps,
            output=lambda text: emit([{"type": "print", "text": decode(text)}]),
            set_period=self._set_period,
        )

    def run(self) -> int:
        """Record until the command or our standard input ends. Return the command's status."""
        self._hooks.run(START)
        with self._script.attached(), contextlib.ExitStack() as enabled:
            for counters in self._counters:  # First, so that no record shows one that stands still.
                counters.enable()
                enabled.callback(counters.disable)
            self._rings.enable()
            enabled.callback(self._rings.disable)
            self._emit([{"type": "started"}])
            status = 0
            if self._command:
                status = self._run_command(self._command)
            else:
                self._follow([STDIN])

        self._rings.collect()
        self._report(last=True)
        if lost := self._rings.lost():
            self._emit([{"type": "lost", "count": lost}])
        for counters in self._counters:
            counters.check()
        self._hooks.run(END, self._samples)
        return status

    def _run_command(self, command: Command) -> int:
        command.start()
        ended: list[int] = []
        try:
            ended = self._follow([STDIN, command.fileno()])
        finally:
            if command.fileno() not in ended:
                os.killpg(command.pid, signal.SIGKILL)
        return command.wait()

    def _follow(self, endings: list[int]) -> list[int]:
        """Until one of these descriptors is readable, and return those that are.

        An interval begins as its hook returns, so that none mixes samples of two periods.
        """
        began, samples = time.monotonic_ns(), 0
        while True:
            wait = min(POLL_NS, max(0, began + self._interval - time.monotonic_ns()))
            buffers = [buffer.fileno() for buffer in self._rings.buffers.values()]
            ready = select.select(endings + buffers, [], [], wait / 1e9)[0]
            if ended := [each for each in endings if each in ready]:
                return ended
            elapsed = time.monotonic_ns() - began
            samples += sum(name != PRINTK and s.time >= began for name, s in self._rings.collect())
            if elapsed >= self._interval:
                self._hooks.run(INTERVAL, samples, elapsed)
                began, samples = time.monotonic_ns(), 0
            self._report()

    def _report(self, *, last: bool = False) -> None:
        ready = self._rings.release(last=last)
        self._samples += sum(name != PRINTK for name, _ in ready)
        self._emit(self._script.decoders[name](sample) for name, sample in ready)

    def _set_period(self, name: str, period: int) -> int:
        if name not in self._rings.events:
            raise Fault(f"there is no event {name!r}. Known: {', '.join(self._rings.events)}")
        try:
            for event in self._rings.events[name]:
                event.set_period(period)
        except OSError as error:
            return -(error.errno or 1)
        return 0
