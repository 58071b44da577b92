"""The tasks that start, use and stop the guest."""

import contextlib
import functools
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import process, python
from patchbed.errors import BadInput
from patchbed.guest import boot_flags
from patchbed.guest.console import Console
from patchbed.guest.machine import Machine
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kconfig import fragments
from patchbed.tasks import running
from patchbed.tasks.base import existing, given, task, vm_settings, whole_number, workspace
from patchbed.tasks.output import ShownProgress, say
from patchbed.tasks.running import ALLOW_REPORT, CFLAGS, COMMAND_FLAGS, COMPARE, LEAKS, REPEAT
from patchbed.tasks.testing import run_suite
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from paramiko import Channel

    from patchbed.guest.guest import Guest
    from patchbed.guest.ssh import Sink

PIPE_OR_FILE = stat.S_IFIFO, stat.S_IFREG
MAX_SAVED_MIB = 256


@task(
    repeatable=["share", "share_rw", "disk", "disk_rw", "packages", "allow_report"],
    pmu="auto: use one if there is one; require: fail without one; off: hide it",
    network="let the guest reach the network, and this host at 10.0.2.2",
    share="a directory that the guest may read, at the same path; may be repeated",
    share_rw="a directory that the guest may also write to; may be repeated",
    append="parameters for the kernel's command line",
    qemu_args="more arguments for QEMU",
    cpus="how many CPUs (default: 2)",
    memory="MiB, or a size such as 4G (default: 1024)",
    disk="an empty disk of a size such as 1G, or an image that stays as it is; may be repeated",
    disk_rw="an image that the guest may change; may be repeated",
    packages="more Debian packages for the guest's root, as A,B",
    bpftool="give the guest the bpftool of its kernel's tree",
    numa="how many NUMA nodes share the CPUs and the memory (default: 1)",
    dump="save the memory of a guest that crashes or hangs, for drgn",
    allow_report=ALLOW_REPORT,
)
def boot(
    c: Context,
    pmu: str = "",
    network: bool | None = None,
    share: list[str] | None = None,
    share_rw: list[str] | None = None,
    append: str = "",
    qemu_args: str = "",
    cpus: str = "",
    memory: str = "",
    disk: list[str] | None = None,
    disk_rw: list[str] | None = None,
    packages: list[str] | None = None,
    allow_report: list[str] | None = None,
    bpftool: bool | None = None,
    numa: str = "",
    dump: bool | None = None,
) -> None:
    """Start the guest in the background, or keep the one that runs this very kernel."""
    from patchbed.guest.boot import why_no_pmu

    flags: dict[str, Any] = given(pmu=pmu.lower(), network=network, allow_report=allow_report)
    flags |= given(append=append, qemu_args=qemu_args, disk=disk, packages=packages)
    flags |= given(cpus=cpus and whole_number("--cpus", cpus), memory=memory)
    flags |= given(numa=numa and whole_number("--numa", numa), bpftool=bpftool, dump=dump)
    for name, paths in given(share=share, share_rw=share_rw, disk_rw=disk_rw).items():
        flags[name] = [str(path.absolute()) for path in existing(paths)]
    kernel = selection.selected(workspace(c))
    vm = running.with_flags(vm_settings(c), **flags)
    flags |= {name: getattr(vm, name) for name in flags.keys() & {"disk", "packages", "memory"}}
    _mention_unused_cpus(kernel, vm.cpus)
    runner = running.runner_for(c, running.with_bpftool(c, kernel, vm))
    report = runner.boot(kernel)
    boot_flags.save(workspace(c), flags, kernel)
    if (state := runner.machine.state()) and state.pmu == "none":
        say(f"no PMU: {why_no_pmu(kernel, runner.settings, state)}")
    running.conclude_quietly(report)


@task(
    repeatable=["copy", "compile", "module", "fetch", "allow_report"],
    command="a command line for sh -c. Or give a program and its arguments after --",
    fetch="a file or directory to bring back into the current directory; may be repeated",
    timeout="seconds after which the guest counts as hung (default: 600)",
    repeat=REPEAT,
    compare=COMPARE,
    leaks=LEAKS,
    json="print one JSON object, with the command's output in it",
    allow_report=ALLOW_REPORT,
    **COMMAND_FLAGS,
    cflags=CFLAGS,
)
def run(
    c: Context,
    command: str,
    copy: list[str] | None = None,
    compile: list[str] | None = None,
    module: list[str] | None = None,
    cflags: str = "",
    fetch: list[str] | None = None,
    timeout: str = "",
    repeat: str = "",
    allow_report: list[str] | None = None,
    compare: bool = False,
    leaks: bool | None = None,
    json: bool = False,
) -> None:
    """Run a command as root in the guest, and pass on its output and status."""
    if command in ("--help", "-h"):  # Invoke takes it for the command.
        print(process.run([*python.module("patchbed"), "--help", "run"]), end="")
        return
    if compare and fetch:
        raise BadInput("with --compare, each kernel would fetch over the other. Leave out --fetch.")
    from patchbed.suites.command import Command

    stdin = _input() if stat.S_IFMT(os.fstat(0).st_mode) in PIPE_OR_FILE else None
    times = whole_number("--repeat", repeat) if repeat else None
    stdin = _saved(stdin) if stdin and (times or compare) else stdin
    suite = Command(command, stdin=stdin, copy=existing(copy), fetch=fetch or [])
    if not (json or compare):
        suite.stdout, suite.stderr = outputs()
    # A guest that earlier commands have left may hold an older build of the module.
    suite.fresh_guest = bool(module or compare)
    seconds = whole_number("--timeout", timeout) if timeout else None
    kernel = selection.selected(place := workspace(c))
    flags = {"run_timeout": seconds, "allow_report": allow_report, "leaks": leaks}
    results = place.results if times or json or compare else None
    runner = running.runner_for(c, running.guest_settings(c, kernel, **flags), results)
    if compile or module or cflags:
        Build.of(kernel, needed_by="--compile or --module")
        suite.build = running.user_code(running.builder_for(c), compile, module, cflags)
    if json or compare:
        run_suite(c, suite, kernel, runner, compare=compare, repeat=repeat, json=json)
    elif times:
        from patchbed.workflows.repeat import repeated

        result = repeated(runner, suite, kernel, times)
        running.show_kernel_side(result.report, tests_too=True)
        running.conclude(result.verdict, runner.results)
    else:
        running.conclude_quietly(runner.run(suite, kernel))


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
        channel = guest.ssh.open("bash", terminal=terminal)
        if terminal:
            previous = signal.signal(signal.SIGWINCH, lambda *_: _resize(channel))
            stack.callback(signal.signal, signal.SIGWINCH, previous)
        status = guest.ssh.pump(channel, _input(), *outputs())
        guest.flush()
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
    for piece in Console(machine.console).pieces():
        print(piece, end="", flush=True)


@task()
def stop(c: Context) -> None:
    """Stop the guest. That fails if its kernel has warned since the last command."""
    from patchbed.workflows import guests

    was_running, unjudged = guests.stop(workspace(c), vm_settings(c), ShownProgress())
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


def _mention_unused_cpus(kernel: Kernel, cpus: int) -> None:
    from patchbed.runs import provenance

    if not isinstance(kernel, Build):
        return
    if cpus > (most := int(fragments.values(kernel.dot_config).get("NR_CPUS", cpus))):
        again = provenance.command(kernel, "--config", f"CONFIG_NR_CPUS={cpus}")
        say(f"this kernel uses only {most} of the {cpus} CPUs. For all of them: {again}")


def _resize(channel: "Channel") -> None:
    """In a thread, since the signal may have come while this one holds the channel's locks."""

    def resize() -> None:
        if not channel.closed:
            channel.resize_pty(*os.get_terminal_size(0))

    threading.Thread(target=resize, daemon=True).start()


def _input() -> Iterable[bytes]:
    return iter(functools.partial(os.read, 0, 1 << 16), b"")


def _saved(chunks: Iterable[bytes]) -> list[bytes]:
    """Read all of the input, so that each of several runs gets it."""
    saved, size = [], 0
    for chunk in chunks:
        saved.append(chunk)
        if (size := size + len(chunk)) > MAX_SAVED_MIB << 20:
            raise BadInput(
                f"--repeat and --compare take up to {MAX_SAVED_MIB} MiB of standard input. "
                "Put it in a file, and --copy that."
            )
    return saved


def outputs() -> "tuple[Sink, Sink]":
    def write(stream: BinaryIO, data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return functools.partial(write, sys.stdout.buffer), functools.partial(write, sys.stderr.buffer)
