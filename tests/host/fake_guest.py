"""A guest with a scripted console, whose commands run on the host.

It takes the runner through every outcome in milliseconds. It says nothing about any kernel:
tests/system has the same trouble on a real one.

Its "QEMU" is a sleeping process, which Machine starts and stops as it does a real one. Its commands
have two functions:

    provoke KIND [MOMENT]   causes trouble: warn, oops, panic, hang, hidden, once or other
    workload                causes what the kernel's image names, as in "bug:after:warn"

MOMENT is during (the default), between (before the next command), at_once (as soon as any
time passes) or after (half a second on). An image can also name the moment boot. Time is scripted
too, so no test waits for any.

Each module that its command line names is loaded, unless the image has "bug:unloadable:NAME".
An image with "bug:boot:main" is run at boot, on that command line, and prints to the console.
"""

import contextlib
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from patchbed import doctor, steps
from patchbed.guest import boot, flush, guest, machine, payload, rootfs
from patchbed.guest.console import READY
from patchbed.guest.ssh import Disconnected
from patchbed.guest.watchdog import Watchdog
from patchbed.kbuild.sysroot import Sysroot
from patchbed.suites.script import recording


def stored(name):
    """What a real kernel printed, without patchbed's own lines."""
    log = (Path(__file__).with_name("logs") / f"{name}.log").read_text()
    return re.sub(r".*patchbed: .*\n", "", log)


WARNING = stored("warning")
PRINTED = {
    "warn": WARNING,
    "once": WARNING,
    "other": WARNING.replace("lkdtm_WARNING", "another_function"),
    "first_half": "[ 1.0] ------------[ cut here ]------------\n[ 1.0] the message\n",
    "second_half": WARNING.partition("cut here ]------------\n")[2],
    "oops": stored("exception"),
    "panic": stored("panic"),
}
W, D = 1 << 9, 1 << 7
TAINTS = {"warn": W, "once": W, "other": W, "hidden": W, "oops": D}
COMMANDS = "provoke", "workload"
FUNCTIONS = """
provoke() { echo "${2:-during}:$1" >>"$GUEST/pending"; }
workload() { cat "$GUEST/bugs" >>"$GUEST/pending"; }
"""


def qemu_command(kernel, root, settings, *, accel, **_):
    bugs = [bug.decode() for bug in re.findall(rb"bug:(\w+:\w+)", kernel.image.read_bytes())]
    at_boot = [bug.removeprefix("boot:") for bug in bugs if bug.startswith("boot:")]
    if accel == "kvm" and "kvm:broken" in bugs:
        return ["sh", "-c", "touch history/hung; exec sleep 600"]
    console = "Linux version 6.12.0\n" + "".join(PRINTED.get(kind, "") for kind in at_boot)
    asked = ",".join(re.findall(r"modules_load=(\S+)", settings.append)).split(",")
    modules = [f"{name} 4096 0" for name in asked if name and f"unloadable:{name}" not in bugs]
    image, cmdline = shlex.quote(str(kernel.image)), shlex.quote(settings.append)
    commands = [
        "rm -rf fake; mkdir -p fake/tmp fake/bin; : >fake/pending",
        f"printf '%s\\n' {shlex.join(bugs)} >fake/bugs",
        f"printf '%s\\n' {shlex.join(modules)} >fake/modules",
        f"echo {sum({TAINTS.get(kind, 0) for kind in at_boot})} >fake/tainted",
        *(f"echo {shlex.quote(f'{FUNCTIONS}{name} $*')} >fake/bin/{name}" for name in COMMANDS),
        "chmod +x fake/bin/*",
        *([f"install {image} fake/image; fake/image {cmdline}"] if "boot:main" in bugs else []),
        f"printf %s {shlex.quote(console)}",
        "exit"
        if "panic" in at_boot
        else "touch history/hung"
        if "hang" in at_boot
        else f"echo {READY}",
        "exec sleep 600",
    ]
    return ["sh", "-c", "\n".join(commands)]


class LocalConnection:
    """In place of SSH."""

    def __init__(self, machine, port, settings):
        self.machine, self.root = machine, machine.folder / "fake"
        self.check()

    def close(self):
        self.happen("between")

    def deadline(self, seconds, what):
        return self.countdown(seconds, what)

    def countdown(self, seconds, cause):
        return contextlib.nullcontext(lambda: None)

    def check(self):
        if not self.machine.running():
            raise Disconnected("the guest stopped")
        if (self.machine.folder / "history/hung").exists():
            raise Disconnected("the guest hung: no answer")

    def open(self, line, terminal=None):
        return line

    def chore(self, line):
        output = []
        self.pump(line, (), output.append, lambda _: None)
        return b"".join(output)

    def pump(self, line, stdin, out, err):
        if sleep := re.fullmatch(r"busybox usleep (\d+)", line):
            self.happen("at_once")
            if int(sleep[1]) > 500_000:
                self.happen("after")
            self.check()
            return 0
        if "/dev/kmsg" not in line and "rm -rf" not in line:  # Those are patchbed's own.
            self.happen("between")
        self.check()
        status = self.run(line, b"".join(stdin), out, err)
        self.happen("during")
        self.check()
        return status

    def run(self, line, stdin, out, err):
        for real, fake in {
            ">/dev/kmsg": '>>"$GUEST/../console.log"',
            "/proc/sys/kernel/tainted": '"$GUEST/tainted"',
            "/proc/modules": '"$GUEST/modules"',
            "/run/used": "/dev/null",
            "/tmp/patchbed-": '"$GUEST"/tmp/',
            "busybox ": "",
        }.items():
            line = line.replace(real, fake)
        env = {"GUEST": str(self.root), "PATH": f"{self.root / 'bin'}:/usr/bin:/bin"}
        done = subprocess.run(
            ["sh", "-c", line], input=stdin, capture_output=True, env=env, start_new_session=True
        )
        out(done.stdout)
        err(done.stderr)
        return done.returncode

    def happen(self, moment):
        pending = self.root / "pending"
        bugs = pending.read_text().split() if self.machine.running() else []
        due = [bug for bug in bugs if bug.startswith(f"{moment}:")]
        if due:
            pending.write_text("".join(f"{bug}\n" for bug in bugs if bug not in due))
        for kind in (bug.partition(":")[2] for bug in due):
            if kind == "once" and (self.root / kind).exists():
                continue
            (self.root / ("../history/hung" if kind == "hang" else kind)).touch()
            with self.machine.console.open("a") as console:
                console.write(PRINTED.get(kind, ""))
            taint = self.root / "tainted"
            taint.write_text(f"{int(taint.read_text()) | TAINTS.get(kind, 0)}\n")
            if kind == "panic":
                subprocess.run(["kill", "-9", str(self.machine.state().group)], check=True)
                while self.machine.running():
                    pass
                return


def clock(watchdog):
    """It stands still, until the guest hangs."""
    return 10**6 if (watchdog._machine.folder / "history/hung").exists() else 0


@steps.cached("images")
def empty_image(entry):
    (entry / "root").touch()


def root_image(*_):
    return empty_image() / "root"


def record(guest, script, options, *, on_output, **_):
    """Only the command: the fake kernel runs no BPF."""
    return guest.stream(options["command"], on_output, on_output)


@steps.cached("images")
def _own_system(entry):
    for name in ("usr", "lib", "lib64"):
        (entry / name).symlink_to(f"/{name}")


def install(monkeypatch):
    monkeypatch.setattr(machine, "command", qemu_command)
    monkeypatch.setattr(guest, "Connection", LocalConnection)
    monkeypatch.setattr(flush, "Connection", LocalConnection)
    monkeypatch.setattr(Watchdog, "now", clock)
    monkeypatch.setattr(rootfs, "image", root_image)
    monkeypatch.setattr(Sysroot, "fetch", lambda arch, *_: Sysroot(arch, _own_system()))
    monkeypatch.setattr(recording, "record", record)
    monkeypatch.setattr(doctor, "to_boot", lambda arch: [])
    monkeypatch.setattr(payload, "write", lambda *_: None)
    monkeypatch.setattr(boot, "_wake", lambda _: None)
    monkeypatch.setenv("INVOKE_VM_SNAPSHOTS", "0")
    monkeypatch.setenv("INVOKE_VM_ACCEL", "tcg")
    # The guest tests run in another pytest, which loads this module as a plug-in.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", f"patchbed.suites.guest_tests.plugin,{__name__}")


def pytest_configure():
    install(pytest.MonkeyPatch())
