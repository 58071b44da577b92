"""The task that runs a BPF script."""

import contextlib
import signal
import sys
import threading
from json import dumps
from pathlib import Path
from typing import Any

from invoke.context import Context

from patchbed.errors import BadInput, unknown
from patchbed.kbuild import selection
from patchbed.tasks import running
from patchbed.tasks.base import existing, task, whole_number, workspace
from patchbed.tasks.guests import outputs
from patchbed.tasks.output import say
from patchbed.tasks.running import ALLOW_REPORT, COMMAND_FLAGS


@task(
    repeatable=["copy", "fetch", "allow_report"],
    script="a C file, or a compiled BPF object",
    cmd="a command line to record, with its children (default: everything, until Ctrl-C)",
    all_cpus="record everything while the command runs",
    task_counters="have counter maps count the command's task alone",
    event='what SEC("perf_event") programs sample: cpu-clock (default), page-faults or cycles',
    interval="milliseconds between runs of the interval hook (default: 1000)",
    json="print one JSON object a line",
    save="also write the JSON lines to this file",
    copy=COMMAND_FLAGS["copy"],
    fetch="a file or directory to bring back into the current directory; may be repeated",
    allow_report=ALLOW_REPORT,
)
def record(
    c: Context,
    script: str = "",
    cmd: str = "",
    all_cpus: bool = False,
    task_counters: bool = False,
    event: str = "cpu-clock",
    interval: str = "1000",
    json: bool = False,
    save: str = "",
    copy: list[str] | None = None,
    fetch: list[str] | None = None,
    allow_report: list[str] | None = None,
) -> None:
    """Run a BPF script around a command in the guest, and print what it records."""
    from patchbed.suites.script import recording
    from patchbed.suites.script.suite import Script
    from pbguest.perf import NAMED
    from pbguest.record.plan import Options

    if not script:
        raise BadInput("record needs --script FILE")
    if task_counters and not cmd:
        raise BadInput("--task-counters needs --cmd")
    if event not in NAMED:
        raise unknown("event", event, NAMED)
    if save and (Path(save).is_dir() or not Path(save).parent.is_dir()):
        raise BadInput(f"cannot save to {save}: it must name a file in a directory that exists")
    milliseconds = whole_number("--interval", interval)
    [source], copies = existing([script]), existing(copy)
    stop, interrupted = threading.Event(), threading.Event()

    def finish(*_: object) -> None:
        """The first Ctrl-C ends the recording in good order. A second one interrupts."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted.set()
        stop.set()

    kernel = selection.selected(workspace(c))
    runner = running.runner_for(c, running.guest_settings(c, kernel, allow_report=allow_report))
    with contextlib.ExitStack() as stack:
        saved = None

        def show(item: recording.Record) -> None:
            nonlocal saved
            if save and not saved:  # Only now: a script that is refused must not empty the file.
                saved = stack.enter_context(Path(save).open("w"))
            if item["type"] == "started":
                signal.signal(signal.SIGINT, finish)
                say("recording" if cmd else "recording until Ctrl-C")
                return
            if saved:
                print(dumps(item), file=saved)
            sys.stdout.write(f"{dumps(item)}\n" if json else _text(item))
            sys.stdout.flush()

        options = Options(
            command=cmd,
            all_cpus=all_cpus or not cmd,
            task_counters=task_counters,
            event=event,
            interval_ms=milliseconds,
            emulated_pmu=False,  # Script finds that out.
        )
        suite = Script(source, options, show, outputs()[1], stop, copies, fetch or [])
        report = runner.run(suite, kernel)
    if cmd and interrupted.is_set() and not report.worst.outcome.trouble:
        raise KeyboardInterrupt
    running.conclude_quietly(report)


def _text(item: dict[str, Any]) -> str:
    if item["type"] == "print":
        return str(item["text"])
    if item["type"] == "printk":
        return f"{item['text']}\n"
    if item["type"] == "lost":
        return f"{item['count']} records were lost\n"

    payload = bytes.fromhex(item.get("payload", ""))
    if "size" in item:  # As perf script has it.
        details = [f"{item['size']}: ({int.from_bytes(payload[:8], 'little'):016x}, ...)"]
    elif "ip" in item:
        details = [f"ip={item['ip']:#x} addr={item['addr']:#x}"]
    elif "args" not in item:
        details = [f"payload={payload.hex()}"]
    else:
        details = [f"{name}={value}" for name, value in item["args"].items()]
        if any(payload) or len(payload) > 7:  # Or else it may be mere padding.
            details.append(f"payload={payload.hex()}")
    origin = "" if item["tid"] is None else f"{item['tid']:6} [{item['cpu']:03}]"
    where = f"{origin:12} {item['time'] / 1e9:12.6f}:"
    return " ".join([where, f"{item['event']}:", *details]) + "\n"
