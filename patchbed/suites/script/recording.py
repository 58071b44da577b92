"""Running a script in the guest."""

import json
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from patchbed.errors import BadInput, CheckFailed
from patchbed.guest.guest import Guest
from patchbed.guest.reply import Reply
from patchbed.guest.ssh import Sink
from patchbed.kbuild.kernel import Build
from patchbed.suites.script import source
from patchbed.suites.script.convert import convert
from patchbed.suites.script.functions import Functions
from pbguest import wire
from pbguest.record.plan import Options

FAILURES = {"refused": BadInput, "fault": CheckFailed}

Record = dict[str, Any]


def record(
    guest: Guest,
    script: Path,
    options: Options,
    *,
    on_record: Callable[[Record], object],
    on_output: Sink,
    stop: threading.Event,
    copy: Sequence[Path] = (),
    fetch: Sequence[str] = (),
) -> int:
    """Record until the command ends or `stop` is set, and return the command's status.

    `on_output` gets what the command prints.
    """
    kernel = Build.of(guest.kernel, needed_by="record")
    content = source.read(script, kernel)
    plan = convert(script.name, content, Functions(kernel, guest.read))
    pending = Reply(guest.settings)
    ending: Record = {}

    def receive(data: bytes) -> None:
        pending.add(data)
        if b"\n" not in data:  # Splitting a long line again for each chunk would be quadratic.
            return
        *lines, pending[:] = pending.split(b"\n")
        for item in map(json.loads, lines):
            if item["type"] in ("exit", *FAILURES):
                ending.update(item)
            else:
                on_record(item)

    def until_stopped() -> Iterator[bytes]:
        stop.wait()
        yield from ()

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, ".patchbed-plan")
        file.write_text(json.dumps([plan, options], default=wire.encode))
        command = f"python3 -m pbguest.record {file.name}"
        try:
            status = guest.stream(
                command, receive, on_output, stdin=until_stopped(), copy=[file, *copy], fetch=fetch
            )
        finally:
            stop.set()

    if not ending:
        raise CheckFailed(f"the recorder in the guest died, with status {status}")
    if failure := FAILURES.get(ending["type"]):
        raise failure(f"{script.name}: {ending['error']}")
    return int(ending["status"])
