"""Record by the plan in a file, until the command or our standard input ends.

The output is one JSON object a line, the last of them of the type "exit".
"""

import codecs
import contextlib
import json
import os
import select
import signal
import sys
import time
from pathlib import Path

from pbguest import wire
from pbguest.record import counters
from pbguest.record.plan import END, INTERVAL, START, Options, Plan
from pbguest.record.script import PRINTK, Script
from pbguest.session import Command, Rings
from pbguest.ubpf.hooks import HookFault, Hooks
from pbguest.ubpf.memory import Fault

POLL_SECONDS = 0.1


def emit(kind: str, /, **values: object) -> None:
    print(json.dumps({"type": kind, **values}))


class Recording:
    def __init__(self, plan: Plan, options: Options, stack: contextlib.ExitStack) -> None:
        self._options, self._samples = options, 0
        self._command = (
            Command(["sh", "-c", options["command"]], quiet=True, apart=True)
            if options["command"]
            else None
        )
        in_kernel = stack.enter_context(contextlib.ExitStack())
        self._rings = stack.enter_context(Rings(None if options["all_cpus"] else self._command))
        self._script = Script(plan, options, self._rings, in_kernel)

        pid = self._command.pid if self._command and options["task_counters"] else None
        self._counters = {
            spec["name"]: counters.Counters(
                self._script.maps[spec["name"]],
                spec["attr"],
                stack,
                pid=pid,
                emulated=options["emulated_pmu"],
            )
            for spec in plan["maps"]
            if spec["attr"]
        }
        decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._hooks = Hooks(
            plan["hooks"],
            self._script.maps,
            output=lambda text: emit("print", text=decode(text)),
            set_period=self._set_period,
        )

    def run(self) -> int:
        """Return the command's status."""
        self._hooks.run(START)
        switched = [event for each in self._counters.values() for event in each.events]
        if self._options["all_cpus"]:
            switched += self._rings.all()
        for event in switched:
            event.enable()
        emit("started")
        status = self._follow()
        for event in {*switched, *self._rings.all()}:
            event.disable()

        self._drain(last=True)
        if self._rings.lost:
            emit("lost", count=self._rings.lost)
        self._hooks.run(END, self._samples)
        for each in self._counters.values():
            each.check()
        return status

    def _follow(self) -> int:
        command, interval = self._command, self._options["interval"]
        if command:
            command.start()
        ended: list[int] = []
        try:
            began, counted = time.monotonic(), 0
            while not ended:
                wait = min(POLL_SECONDS, max(0, began + interval - time.monotonic()))
                ended = select.select([0, command.fileno()] if command else [0], [], [], wait)[0]
                self._drain()
                if not ended and (now := time.monotonic()) >= began + interval:
                    self._hooks.run(INTERVAL, self._samples - counted, int((now - began) * 1e9))
                    began, counted = now, self._samples
        finally:
            if command and command.fileno() not in ended:
                os.killpg(command.pid, signal.SIGKILL)
        return command.wait() if command else 0

    def _drain(self, *, last: bool = False) -> None:
        for name, sample in self._rings.read(last=last):
            where = {"pid": sample.pid, "tid": sample.tid, "cpu": sample.cpu, "time": sample.time}
            emit("sample", event=name, **where, **self._script.decoders[name](sample))
            self._samples += name != PRINTK
        sys.stdout.flush()

    def _set_period(self, name: str, period: int) -> int:
        if name not in self._rings.events:
            raise Fault(f"there is no event {name!r}. Known: {', '.join(self._rings.events)}")
        try:
            for event in self._rings.events[name]:
                event.set_period(period)
        except OSError as error:
            return -(error.errno or 1)
        return 0


def main() -> None:
    plan, options = json.loads(Path(sys.argv[1]).read_text(), object_hook=wire.decode)
    try:
        with contextlib.ExitStack() as stack:
            status = Recording(plan, options, stack).run()
    except HookFault as fault:
        emit("exit", status=1, error=str(fault))
    except OSError as error:
        emit("exit", status=2, error=error.strerror)
    except ValueError as error:
        emit("exit", status=2, error=str(error))
    else:
        emit("exit", status=status)


main()
