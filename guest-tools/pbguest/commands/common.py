"""What the commands share: record a command and its children, and print the records."""

import argparse
import contextlib
import json
import os
import select
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NoReturn

from pbguest import bpf, perf
from pbguest.records import Field, Lost, Sample

WRITE_THREE_BLOCKS = "dd if=/dev/zero of=/tmp/blocks bs=4k count=3 status=none"


def parser(description: str | None, default_command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=f"default: {default_command}")
    parser.set_defaults(default_command=default_command.split())
    return parser


@contextlib.contextmanager
def errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _die(str(error), 1)


def load(name: str) -> bpf.Object:
    """One of guest-tools/bpf/, as the host compiled it for this kernel."""
    path = Path(__file__).with_name(f"{name}.bpf.o")
    if not path.exists():
        _die(f"this kernel lacks the helper?\n{path.with_suffix('.error').read_text()}", 2)
    return bpf.Object(path.read_bytes())


def record(
    options: argparse.Namespace,
    event: tuple[int, int],
    decode: Callable[[Sample], Mapping[str, int]],
    line: str,
    *,
    fields: int,
    period: int = 1,
    program: int | None = None,
) -> int:
    """Print each sample through `decode` and the format `line`. Return the command's status."""
    command = options.command[options.command[:1] == ["--"] :] or options.default_command
    if not shutil.which(command[0]):
        _die(f"{command[0]}: no such command", 2)
    fields |= Field.TID | Field.TIME | Field.CPU

    with contextlib.ExitStack() as stack:
        pid, go = _fork_and_wait(command, quiet=options.json)
        flags = {"disabled": True, "enable_on_exec": True, "inherit": True}
        events = [
            stack.enter_context(
                perf.Event(
                    event, fields=fields, period=period, pid=pid, cpu=cpu, pages=256, **flags
                )
            )
            for cpu in perf.online_cpus()
        ]
        if program is not None:
            for each in events:
                each.attach(program)
        os.write(go, b"!")

        ended, lost, done = os.pidfd_open(pid), 0, False
        while not done:
            with contextlib.suppress(KeyboardInterrupt):  # The command gets it too, and ends.
                done = (
                    ended in select.select([ended, *map(perf.Event.fileno, events)], [], [], 0.2)[0]
                )
            records = [record for event in events for record in event.records()]
            lost += sum(record.lost for record in records if isinstance(record, Lost))
            for sample in sorted(
                (r for r in records if isinstance(r, Sample)), key=lambda s: s.time
            ):
                values = {
                    "pid": sample.pid,
                    "cpu": sample.cpu,
                    "time": sample.time,
                    **decode(sample),
                }
                head = f"{sample.pid:6} [{sample.cpu:03}] {sample.time / 1e9:12.6f}: "
                print(json.dumps(values) if options.json else head + line.format_map(values))
    if lost:
        print(f"{lost} records were lost", file=sys.stderr)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if status >= 0 else 128 - status


def _fork_and_wait(command: list[str], *, quiet: bool) -> tuple[int, int]:
    """A child that runs the command once a byte is written to the returned descriptor."""
    wait, go = os.pipe()
    if pid := os.fork():
        return pid, go
    try:
        os.close(go)
        if os.read(wait, 1):
            if quiet:
                os.dup2(2, 1)
            os.execvp(command[0], command)
    finally:
        os._exit(127)


def _die(message: str, status: int) -> NoReturn:
    print(f"{Path(sys.argv[0]).name}: {message}", file=sys.stderr)
    sys.exit(status)
