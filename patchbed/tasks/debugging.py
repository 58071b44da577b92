"""The task that attaches a debugger."""

import contextlib
import dataclasses
import signal
import time
from collections.abc import Iterator

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import cache, doctor, process
from patchbed.guest.machine import DEBUGGER, Machine
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Build
from patchbed.kconfig import fragments
from patchbed.tasks.base import task, workspace
from patchbed.tasks.guests import connect
from patchbed.tasks.output import ShownProgress, say
from patchbed.tasks.running import builder_for, guest_settings


@task(
    repeatable=["ex"],
    early="start a new guest, and stop it before its first instruction",
    ex="a command for gdb, once it is attached; may be repeated",
    batch="leave after those commands",
)
def gdb(c: Context, early: bool = False, ex: list[str] | None = None, batch: bool = False) -> None:
    """Attach gdb to the guest. No deadline runs meanwhile."""
    from patchbed.kbuild import debugging

    place = workspace(c)
    kernel, machine = selection.selected_build(place, needed_by="gdb"), Machine(place.vm)
    doctor.require([program := doctor.gdb(kernel.toolchain.arch)])
    with ShownProgress() as progress:
        setup = debugging.commands(kernel, builder_for(c, progress))
    if fragments.values(kernel.dot_config).get("RANDOMIZE_BASE") == "y":
        say("symbols will be wrong, unless you build with --config CONFIG_RANDOMIZE_BASE=n")

    commands = [*setup, f"target remote {DEBUGGER}", *(ex or [])]
    line = [
        program.name,
        "--quiet",
        *(["--batch"] if batch else []),
        *(f"-ex={item}" for item in commands),
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(_paused_guest(c, kernel) if early else connect(c))
        stack.enter_context(cache.locked(machine.debugger, ShownProgress()))
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for gdb.
        command = debugging.command_line(kernel, [*line, kernel.vmlinux], machine.debugger)
        with process.spawn(command, cwd=machine.folder) as debugger:
            status = debugger.wait()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        machine.history.mark_used()  # Only now, so that a `test` meanwhile could run in it.
    if status:
        raise Exit(code=status)


@contextlib.contextmanager
def _paused_guest(c: Context, kernel: Build) -> Iterator[None]:
    """Another thread waits for it to boot, and then makes it the workspace's guest."""
    from concurrent.futures import ThreadPoolExecutor

    from patchbed.guest import boot

    place = workspace(c)
    settings = dataclasses.replace(guest_settings(c, kernel), snapshots=False)
    (machine := Machine(place.vm, paused=True)).stop()
    machine.debugger.unlink(missing_ok=True)
    with ThreadPoolExecutor(1) as pool:
        booting = pool.submit(boot.connect, machine, kernel, settings, ShownProgress())
        try:
            while not (machine.debugger.exists() or booting.done()):
                time.sleep(0.05)
            if booting.done():
                booting.result()
            yield
            booting.result().close()
        except BaseException:
            machine.stop()
            raise
