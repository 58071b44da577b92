"""What the commands share: record a command and its children, and print the records."""

import argparse
import contextlib
import json
import select
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NoReturn

from pbguest import bpf
from pbguest.records import Sample
from pbguest.session import Command, Rings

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

    child = Command(command, quiet=options.json)
    with Rings(child) as rings:
        rings.open("event", event, fields, period=period)
        if program is not None:
            rings.attach("event", program)
        child.start()
        done = False
        while not done:
            with contextlib.suppress(KeyboardInterrupt):  # The command gets it too, and ends.
                done = bool(select.select([child], [], [], 0.1)[0])
            rings.collect()
            for _, sample in rings.release(last=done):
                values = {
                    "pid": sample.pid,
                    "cpu": sample.cpu,
                    "time": sample.time,
                    **decode(sample),
                }
                head = f"{sample.pid:6} [{sample.cpu:03}] {sample.time / 1e9:12.6f}: "
                print(json.dumps(values) if options.json else head + line.format_map(values))
        if lost := rings.lost():
            print(f"{lost} records were lost", file=sys.stderr)
    return child.wait()


def _die(message: str, status: int) -> NoReturn:
    print(f"{Path(sys.argv[0]).name}: {message}", file=sys.stderr)
    sys.exit(status)
