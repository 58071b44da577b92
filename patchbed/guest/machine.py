"""The QEMU process of a workspace: starting it through virtme-ng, finding it, ending it."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import cache, doctor, eviction
from patchbed import state as stored
from patchbed.arch import ARCHES, Arch
from patchbed.errors import HostError
from patchbed.guest import disks, expansion, initramfs, numa, parameters, shares
from patchbed.guest.history import History
from patchbed.kbuild.kernel import Kernel
from patchbed.progress import SILENT, Progress
from patchbed.settings import VmSettings, words

PAYLOAD, MONITOR, DEBUGGER = "payload.squashfs", "monitor", "gdb"
IMAGES, EXPANSION, PVH = "images.json", "qemu.json", "pvh.json"
QUIT_SECONDS, KILL_SECONDS = 120, 30  # To quit, QEMU waits for the host's disk.
KEYS = "client_key", "host_key"


@dataclass(frozen=True)
class State:
    group: int  # the process group of virtme-run and QEMU
    port: int
    accel: str
    dump: bool = False  # as the setting
    identity: str = ""  # a digest of all that it booted from, once it has passed its checks
    kernel: str = ""
    pmu: str = "none"
    pmu_probe: dict[str, bool] | None = None
    writes_to_host: bool = False  # whether it has a writable image or share
    hang_timeout: int = VmSettings.hang_timeout
    arguments: str = ""  # a digest of virtme-ng's, if QEMU's command has yet to be remembered


@dataclass(frozen=True)
class Machine:
    folder: Path
    paused: bool = False  # whether it starts so, for a debugger

    @property
    def console(self) -> Path:
        return self.folder / "console.log"

    @property
    def log(self) -> Path:
        """QEMU's and virtme-ng's own complaints."""
        return self.folder / "qemu.log"

    @property
    def dump(self) -> Path:
        """The memory of the last guest that was lost while the settings asked for that."""
        return self.folder / "vmcore"

    @property
    def _token(self) -> Path:
        """A file that the VM's processes inherit locked.

        The lock goes when the last of them does. While it is held, their process
        group's id cannot be anybody else's, which a saved id alone never shows.
        """
        return self.folder / "alive"

    def running(self) -> bool:
        return cache.is_locked(self._token)

    @property
    def debugger(self) -> Path:
        """The socket for gdb. Whoever attaches holds its lock."""
        return self.folder / DEBUGGER

    def debugged(self) -> bool:
        return cache.is_locked(self.folder / f"{DEBUGGER}.lock")

    @property
    def history(self) -> History:
        return History(self.folder / "history")

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Count as one of its users meanwhile."""
        with (self.folder / "users").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            try:
                yield
            finally:  # Closing is not enough while another thread's child has yet to exec.
                fcntl.flock(file, fcntl.LOCK_UN)

    def in_use(self) -> bool:
        """Whether any command is connected to it."""
        if not self.running():
            return False
        with (self.folder / "users").open("ab") as file:
            return not cache.try_lock(file.fileno(), fcntl.LOCK_EX)

    def locked(self, progress: Progress = SILENT) -> contextlib.AbstractContextManager[None]:
        """Hold this to start a guest, or to decide whether to keep one."""
        return cache.locked(self.folder, progress)

    def state(self) -> State | None:
        return self.last_state() if self.running() else None

    def last_state(self) -> State | None:
        """Of the running guest, or else of the one that ran last."""
        return stored.load(self.folder / "state.json", State)

    def save(self, state: State) -> None:
        stored.save(self.folder / "state.json", state)

    def start(
        self,
        kernel: Kernel,
        root: Path,
        settings: VmSettings,
        *,
        accel: str,
        host_pmu: bool,
        memory: Path | None = None,
        qemu: Sequence[str] = (),
        vmlinux: Path | None = None,
    ) -> State:
        """Launch QEMU. With `memory`, it loads that snapshot and leaves the guest paused.

        `qemu` is the command that the snapshot's guest had. A `vmlinux` boots in the image's place.
        """
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        for name in ("state.json", MONITOR, IMAGES):
            (self.folder / name).unlink(missing_ok=True)
        self.log.write_text("")
        self.history.begin()
        line, arguments = list(qemu), ""
        if not line:
            line = command(kernel, root, settings, accel=accel, host_pmu=host_pmu, port=port)
            arguments = expansion.key_of(line, kernel)
            if known := expansion.recall(self.folder / EXPANSION, arguments, kernel):
                line, arguments = known, ""
        line = [word for word in expansion.on_port(line, port) if word != "-S"]
        if vmlinux:  # QEMU takes the last one.
            line, arguments = [*line, "-kernel", str(vmlinux)], ""
        line += ["-S"] if self.paused else []
        if memory:  # QEMU 11 no longer takes a file as fd:, and file: came only with 8.2.
            line += ["-incoming", f"exec:cat {memory.relative_to(self.folder)}"]
        with (
            self._token.open("w+b") as token,
            self.console.open("ab" if memory else "wb") as console,
            self.log.open("ab") as log,
        ):
            fcntl.flock(token, fcntl.LOCK_EX)
            for entry in (kernel.path, root.parent):
                eviction.lease(entry, self._token)
            launcher = subprocess.Popen(
                line,
                cwd=self.folder,
                stdin=token,
                stdout=console,
                stderr=log,
                start_new_session=True,
            )
            state = State(
                launcher.pid,
                port,
                accel,
                settings.dump,
                writes_to_host=disks.reach_host(settings),
                hang_timeout=settings.hang_timeout,
                arguments=arguments,
            )
            self.save(state)
        launcher.returncode = 0  # It is meant to outlive us: keep Popen from warning of that.
        return state

    def qemu_command(self) -> list[str]:
        """The running QEMU's command line, as virtme-ng put it together."""
        if state := self.state():
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    if os.getpgid(int(process.name)) == state.group:
                        line = os.fsdecode((process / "cmdline").read_bytes()).split("\0")[:-1]
                        if "-kernel" in line:
                            return line
        return []

    def remember_command(self, state: State, kernel: Kernel) -> None:
        """Spare the next boot a start of virtme-ng, now that this one has gone well."""
        if state.arguments:
            file = self.folder / EXPANSION
            expansion.remember(file, state.arguments, self.qemu_command(), kernel)

    def stop_unless_in_use(self) -> None:
        booting = cache.is_locked(Path(f"{self.folder}.lock"))
        if not (booting or self.in_use()):
            self.stop()

    def stop(self, *, only: State | None = None, progress: Progress = SILENT) -> bool:
        """End the VM and forget its history. Return whether it was running.

        With `only`, leave alone a guest that another command has started in its place.
        """
        state = self.last_state()
        if not state or (only and only.group != state.group):
            return False
        self.history.end()
        return self.running() and self._end(state, progress)

    def power_off(self, progress: Progress = SILENT) -> bool:
        """End the VM without losing what it has written. Return whether it was running."""
        return bool((state := self.state()) and self._end(state, progress))

    def _end(self, state: State, progress: Progress) -> bool:
        if state.writes_to_host:
            from patchbed.guest import flush  # It brings paramiko.

            # A guest gets its identity when it has booted, and runs nothing before that.
            if booted := bool(state.identity):
                self.save(replace(state, identity="ending"))  # No further command may take it.
            with progress.step("flushing the guest's disks", often_quick=True):
                if booted and (failure := flush.last(self, state)):
                    progress.say(
                        f"the guest did not flush its disks ({failure}). What it wrote "
                        "after its last finished command may be lost."
                    )
                self._signal(state, signal.SIGTERM, QUIT_SECONDS)  # QEMU flushes its own caches.
        if not self._signal(state, signal.SIGKILL, KILL_SECONDS):
            raise HostError(f"QEMU, in process group {state.group}, does not end")
        return True

    def _signal(self, state: State, number: int, seconds: int) -> bool:
        """Send a signal to that VM if it still runs, and return whether it ends in time."""

        def runs() -> bool:
            return bool((now := self.state()) and now.group == state.group)

        if runs():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(state.group, number)
        deadline = time.monotonic() + seconds
        while runs() and time.monotonic() < deadline:
            time.sleep(0.01)
        return not runs()


def command(
    kernel: Kernel, root: Path, settings: VmSettings, *, accel: str, host_pmu: bool, port: int
) -> list[str]:
    arch = ARCHES[kernel.arch]
    cpu = "host" if accel == "kvm" else arch.tcg_cpu
    if host_pmu if accel == "kvm" else arch.tcg_has_pmu:  # Else arm64 has no such property.
        cpu += ",pmu=off" if settings.pmu == "off" else ",pmu=on"

    root_device, payload_device, *_ = disks.devices(arch, settings)
    kernel_options = parameters.of(
        kernel, settings, accel=accel, root=root_device, payload=payload_device
    )
    initrd = initramfs.of(kernel, root)
    restrict = "off" if settings.network else "on"
    qemu_options = [
        # virtme-ng would let KVM fall back unannounced.
        *(("-machine", "accel=kvm") if accel == "kvm" else ("-accel", _tcg(arch))),
        *("-cpu", cpu),
        "-no-reboot",
        *("-qmp", f"unix:{MONITOR},server=on,wait=off"),
        *("-gdb", f"unix:{DEBUGGER},server=on,wait=off"),
        *("-netdev", f"user,id=ssh,restrict={restrict},hostfwd=tcp:127.0.0.1:{port}-:22"),
        *("-device", f"virtio-net-{arch.virtio_bus},netdev=ssh"),
        *("-drive", f"if=none,id=payload,file={PAYLOAD},format=raw,readonly=on"),
        *("-device", f"virtio-blk-{arch.virtio_bus},drive=payload"),
        *(option for disk in disks.of(settings) for option in disk.qemu_options(arch)),
        *(option for share in shares.of(settings) for option in share.qemu_options(arch)),
        *numa.qemu_options(settings),
        *(("-device", "vmcoreinfo") if settings.dump else ()),
        *(("-initrd", str(initrd)) if initrd else ()),
        *words("qemu_args", settings.qemu_args),
    ]
    return [
        *(sys.executable, "-P", "-m", "virtme.commands.run"),
        f"--arch={arch.machine}",
        f"--kimg={kernel.image}",
        f"--root-disk={root}",
        f"--root-dev=/dev/{root_device}",
        f"--cpus={numa.topology(settings)}",
        f"--memory={settings.memory}M",
        *("--mods=none", "--force-9p", "--disable-microvm", "--disable-monitor"),
        *([] if accel == "kvm" else ["--disable-kvm"]),
        *(f"--kopt={option}" for option in kernel_options),
        "--qemu-opts",
        *qemu_options,
    ]


def _tcg(arch: Arch) -> str:
    """Before QEMU 8.1 (deba78709a), a CPU can translate code while another one patches it.

    It then keeps a breakpoint that the kernel has taken out again, and the guest panics.
    """
    return "tcg" if doctor.qemu(arch).version() >= (8, 1) else "tcg,thread=single"
