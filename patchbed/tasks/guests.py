"""The tasks that start, use and stop the guest."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import process
from patchbed.build import selection
from patchbed.errors import BadInput
from patchbed.guest import boot_flags
from patchbed.guest.console import Console
from patchbed.guest.machine import Machine
from patchbed.tasks import running
from patchbed.tasks.base import existing, given, task, vm_settings, whole_number, workspace
from patchbed.tasks.output import ShownProgress, say
from patchbed.tasks.running import ALLOW_REPORT
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest
    from patchbed.guest.ssh import Sink

PIPE_OR_FILE = stat.S_IFIFO, stat.S_IFREG


@task(
    repeatable=["share", "share_rw", "allow_report"],
    pmu="auto: use one if there is one; require: fail without one; off: hide it",
    network="let the guest reach the network, and this host at 10.0.2.2",
    share="a folder that the guest may read, at the same path; may be repeated",
    share_rw="a folder that the guest may also write to; may be repeated",
    allow_report=ALLOW_REPORT,
)
def boot(
    c: Context,
    pmu: str = "",
    network: bool | None = None,
    share: list[str] | None = None,
    share_rw: list[str] | None = None,
    allow_report: list[str] | None = None,
) -> None:
    """Start the guest in the background, or keep the one that runs this very kernel."""
    from patchbed.guest.boot import why_no_pmu

    flags: dict[str, Any] = given(pmu=pmu.lower(), network=network, allow_report=allow_report)
    for name, folders in given(share=share, share_rw=share_rw).items():
        flags[name] = [str(path.absolute()) for path in existing(folders)]
    kernel = selection.selected(workspace(c))
    runner = running.runner_for(c, running.with_flags(vm_settings(c), **flags))
    report = runner.boot(kernel)
    boot_flags.save(workspace(c), flags, kernel.arch, kernel.tree)
    if (state := runner.machine.state()) and state.pmu == "none":
        say(f"no PMU: {why_no_pmu(kernel, runner.settings, state)}")
    running.conclude_quietly(report)


@task(
    repeatable=["copy", "fetch", "allow_report"],
    command="a command line for sh -c",
    copy="a file or folder to put into the command's folder; may be repeated",
    fetch="a file or folder to bring back into the current folder; may be repeated",
    timeout="seconds after which the guest counts as hung (default: 600)",
    allow_report=ALLOW_REPORT,
)
def run(
    c: Context,
    command: str,
    copy: list[str] | None = None,
    fetch: list[str] | None = None,
    timeout: str = "",
    allow_report: list[str] | None = None,
) -> None:
    """Run a command as root in the guest, and pass on its output and status."""
    if command in ("--help", "-h"):  # Invoke takes it for the command.
        print(process.run([sys.executable, "-m", "patchbed", "--help", "run"]), end="")
        return
    from patchbed.suites.command import Command

    stdin = _input() if stat.S_IFMT(os.fstat(0).st_mode) in PIPE_OR_FILE else None
    suite = Command(command, *outputs(), stdin, existing(copy), fetch or [])
    seconds = whole_number("--timeout", timeout) if timeout else None
    kernel = selection.selected(workspace(c))
    vm = running.guest_settings(c, kernel, run_timeout=seconds, allow_report=allow_report)
    running.conclude_quietly(running.runner_for(c, vm).run(suite, kernel))


@task()
def shell(c: Context) -> None:
    """Open a root shell in the guest."""
    import termios
    import tty

    with connect(c) as guest, guest.watched(), contextlib.ExitStack() as stack:
        guest.machine.history.mark_used()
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
    print(Console(machine.console).unread(), end="", flush=True)


@task()
def stop(c: Context) -> None:
    """Stop the guest. That fails if it has reported trouble since the last command."""
    from patchbed.workflows import guests

    was_running, unjudged = guests.stop(workspace(c), vm_settings(c))
    say("stopped the guest" if was_running else "no guest is running")
    if unjudged.outcome.bad:
        running.fail_with(unjudged)


def connect(c: Context) -> "contextlib.closing[Guest]":
    """The selected kernel's guest as it is, to look at. Its log is left for the next verdict."""
    from patchbed.guest import boot
    from patchbed.workflows import guests

    place = workspace(c)
    kernel = selection.selected(place)
    vm = running.guest_settings(c, kernel)
    if trouble := guests.trouble_of_ended_guest(Machine(place.vm), kernel, vm):
        running.fail_with(trouble)
    guest = boot.connect(Machine(place.vm), kernel, vm, ShownProgress())
    say(guest.description)
    return contextlib.closing(guest)


def _input() -> Iterable[bytes]:
    return iter(functools.partial(os.read, 0, 1 << 16), b"")


def outputs() -> "tuple[Sink, Sink]":
    def write(stream: BinaryIO, data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return functools.partial(write, sys.stdout.buffer), functools.partial(write, sys.stderr.buffer)
