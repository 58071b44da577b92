"""The tasks that start, use and stop the guest."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import files
from patchbed.build import selection
from patchbed.build.kernel import Build
from patchbed.errors import BadInput, CheckFailed
from patchbed.guest.console import Console
from patchbed.guest.machine import Machine
from patchbed.settings import VmSettings
from patchbed.tasks.base import existing, given, task, vm_settings, whole_number, workspace
from patchbed.tasks.output import ShownProgress, say
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest
    from patchbed.guest.ssh import Sink

LASTING = "pmu", "network", "share", "share_rw"  # the settings that `boot` has flags for
PIPE_OR_FILE = stat.S_IFIFO, stat.S_IFREG


@task(
    repeatable=["share", "share_rw"],
    pmu="auto: use one if there is one; require: fail without one; off: hide it",
    network="let the guest reach the network, and this host at 10.0.2.2",
    share="a folder that the guest may read, at the same path; may be repeated",
    share_rw="a folder that the guest may also write to; may be repeated",
)
def boot(
    c: Context,
    pmu: str = "",
    network: bool | None = None,
    share: list[str] | None = None,
    share_rw: list[str] | None = None,
) -> None:
    """Start the guest in the background, or keep the one that runs this very kernel."""
    from patchbed.guest.boot import why_no_pmu

    flags = {name: c.config.vm[name] for name in LASTING} | given(pmu=pmu, network=network)
    for name, folders in given(share=share, share_rw=share_rw).items():
        flags[name] = [str(path.absolute()) for path in existing(folders)]
    with connect(c, clean=True, **flags) as guest:
        if guest.state.pmu == "none":
            say(f"no PMU: {why_no_pmu(guest)}")
        check_log(guest)


@task(
    repeatable=["copy", "fetch"],
    command="a command line for sh -c",
    copy="a file or folder to put into the command's folder; may be repeated",
    fetch="a file or folder to bring back into the current folder; may be repeated",
    timeout="seconds after which the guest counts as hung (default: 600)",
)
def run(
    c: Context,
    command: str,
    copy: list[str] | None = None,
    fetch: list[str] | None = None,
    timeout: str = "",
) -> None:
    """Run a command as root in the guest, and pass on its output and status."""
    if command in ("--help", "-h"):  # Invoke takes it for the command.
        os.execv(sys.executable, [sys.executable, "-m", "patchbed", "--help", "run"])
    paths = existing(copy)

    with connect(c, **given(run_timeout=timeout and whole_number("--timeout", timeout))) as guest:
        guest.console.skip()
        with guest.ssh.deadline(guest.settings.run_timeout, "the command"):
            status = guest.stream(
                command,
                *outputs(),
                stdin=_input() if stat.S_IFMT(os.fstat(0).st_mode) in PIPE_OR_FILE else None,
                copy=paths,
                fetch=fetch or [],
            )
        check_log(guest)
    if status:
        raise Exit(code=status)


@task()
def shell(c: Context) -> None:
    """Open a root shell in the guest."""
    import termios
    import tty

    with connect(c) as guest, guest.watched(), contextlib.ExitStack() as stack:
        terminal = None
        if os.isatty(0):
            terminal = os.environ.get("TERM", "vt100"), *os.get_terminal_size(0)
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0)
        status = guest.ssh.pump(guest.ssh.open("bash", terminal=terminal), _input(), *outputs())
    if status:
        raise Exit(code=status)


@task()
def dmesg(c: Context) -> None:
    """Print the kernel log of the running guest, or of the last one."""
    machine = Machine(workspace(c).vm)
    if not machine.console.exists():
        raise BadInput(f"no guest has been booted in this workspace. Run: {PROGRAM} boot")
    if not machine.running():
        say("no guest is running: this is the log of the last one")
    print(Console(machine.console).peek(), end="", flush=True)


@task()
def stop(c: Context) -> None:
    """Stop the guest."""
    say("stopped the guest" if Machine(workspace(c).vm).stop() else "no guest is running")


def connect(c: Context, *, clean: bool = False, **flags: object) -> "contextlib.closing[Guest]":
    """The guest for the selected kernel."""
    from patchbed.guest.boot import boot

    place = workspace(c)
    kernel = selection.selected(place)
    guest = boot(place, kernel, settings_for(c, kernel, **flags), ShownProgress(), clean=clean)
    state = guest.state
    say(f"the guest runs {guest.kernel} ({state.accel}, PMU: {state.pmu})")
    return contextlib.closing(guest)


def settings_for(c: Context, kernel: Build, **flags: object) -> VmSettings:
    """The flags of the last `boot` hold for as long as its guest runs."""
    place = workspace(c)
    running = Machine(place.vm).state()
    if running and running.kernel == str(kernel.image) and (last := files.load(place.vm_settings)):
        flags = {name: last[name] for name in LASTING if name in last} | flags
    return vm_settings(c, **flags)


def check_log(guest: "Guest") -> None:
    if reports := guest.new_reports():
        raise CheckFailed(f"the kernel reported trouble:\n{reports}")


def _input() -> Iterable[bytes]:
    return iter(functools.partial(os.read, 0, 1 << 16), b"")


def outputs() -> "tuple[Sink, Sink]":
    def write(stream: BinaryIO, data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return functools.partial(write, sys.stdout.buffer), functools.partial(write, sys.stderr.buffer)
