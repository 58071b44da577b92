"""Starting a guest, cold or from a snapshot, and checking that it runs the kernel meant."""

from __future__ import annotations

import dataclasses
import hashlib
import secrets
import struct
import time
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed import cache, doctor, process, steps
from patchbed import state as stored
from patchbed.arch import ARCHES
from patchbed.errors import Error, HostError
from patchbed.guest import (
    disks,
    host,
    images,
    initramfs,
    launch,
    modules,
    numa,
    parameters,
    programs,
    rootfs,
    shares,
)
from patchbed.guest.loss import Loss
from patchbed.guest.machine import PAYLOAD, Machine, State
from patchbed.guest.snapshot import Snapshot
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.progress import SILENT, Progress
from patchbed.settings import VmSettings, words
from patchbed.workspace import GUEST_TOOLS, PROGRAM, TEMPLATES

if TYPE_CHECKING:  # It brings paramiko, which is loaded while QEMU reads a snapshot.
    from patchbed.guest.guest import Guest


def connect(
    machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress = SILENT
) -> Guest:
    """The running guest, whatever has happened in it, or else a new one. Nothing is judged."""
    with machine.locked(progress):
        if runs(machine, kernel, settings, progress):
            try:
                return attach(machine, kernel, settings)
            except Loss as loss:
                progress.say(f"replacing the running guest: {loss.summary}")
        if machine.in_use():
            raise HostError(
                "another command is using the guest, which has another kernel or other settings. "
                f"Wait for it, or run: {PROGRAM} stop"
            )
        return start(machine, kernel, settings, progress)


def runs(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> bool:
    """Whether the machine runs this very kernel, with these very settings and images."""
    state = machine.state()
    same = state and state.identity == _identity(kernel, settings, progress)
    return bool(same and not images.overwritten(machine))


def attach(machine: Machine, kernel: Kernel, settings: VmSettings) -> Guest:
    """Connect to a machine that runs() the kernel. The caller must hold the machine's lock."""
    from patchbed.guest.guest import Guest

    state = machine.last_state()
    assert state
    return _with_required_pmu(Guest(machine, state, kernel, settings))


def start(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> Guest:
    """Replace the machine's guest with a new one. The caller must hold the machine's lock."""
    identity = _identity(kernel, settings, progress)
    machine.stop(progress=progress)
    machine.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A snapshot holds no disk and no mounted share, and not every device can be saved.
    unsaved = shares.of(settings) or disks.of(settings) or settings.qemu_args
    saving = settings.snapshots and not unsaved
    try:
        guest = _restore(machine, kernel, settings, progress, identity) if saving else None
        guest = guest or _boot_cold(machine, kernel, settings, progress, identity, save=saving)
    except BaseException:
        machine.stop()
        raise
    return _with_required_pmu(guest)


def why_no_pmu(kernel: Kernel, settings: VmSettings, state: State) -> str:
    arch = ARCHES[kernel.arch]
    if settings.pmu == "off":
        return "--pmu off hides it"
    failed = next((step for step, passed in (state.pmu_probe or {}).items() if not passed), "open")
    cause = host.why_no_pmu(host.Facts.read(), arch, state.accel)
    cause = cause or f"its cycle counter does not {failed}. See: {PROGRAM} dmesg"
    return f"{cause}.\nFor an emulated PMU: {host.EMULATED_PMU}"


def _with_required_pmu(guest: Guest) -> Guest:
    if guest.settings.pmu == "require" and guest.state.pmu == "none":
        guest.close()
        if not guest.machine.in_use():
            guest.machine.stop()
        why = why_no_pmu(guest.kernel, guest.settings, guest.state)
        raise HostError(f"a PMU is required, and the guest has none: {why}")
    return guest


def _identity(kernel: Kernel, settings: VmSettings, progress: Progress) -> str:
    """A digest of all that a guest boots from."""
    return cache.digest(_entry(kernel), _surroundings(kernel, settings, progress))


def _entry(kernel: Kernel) -> object:
    return str(kernel.image), kernel.image.stat().st_mtime_ns


def _surroundings(kernel: Kernel, settings: VmSettings, progress: Progress) -> str:
    """A digest of all that a guest boots from, but for its kernel."""
    arch = ARCHES[kernel.arch]
    given = parameters.appended(settings), words("qemu_args", settings.qemu_args)
    access = settings.network, shares.of(settings), [(d, d.version) for d in disks.of(settings)]
    root = rootfs.image(arch, settings, progress)
    qemu = process.which(doctor.qemu(arch).name)
    # By their times, since a cache entry that is made again need not have the same bytes.
    inputs = [(str(path), Path(path).stat().st_mtime_ns) for path in (root, qemu) if path]
    hardware = numa.topology(settings), settings.memory, settings.accel, settings.pmu == "off"
    files = [(path, path.stat().st_ino, path.stat().st_ctime_ns) for path in programs.of(settings)]
    extras = settings.dump, settings.leaks, files
    our_code = list(map(cache.digest_files, (GUEST_TOOLS, TEMPLATES, Path(__file__).parent)))
    idle = settings.idle_timeout
    return cache.digest(inputs, hardware, given, our_code, access, idle, extras)


def _boot_cold(
    machine: Machine,
    kernel: Kernel,
    settings: VmSettings,
    progress: Progress,
    identity: str,
    *,
    save: bool,
) -> Guest:
    from patchbed.guest import payload  # Only a cold boot needs Jinja.
    from patchbed.guest.guest import Guest

    arch = ARCHES[kernel.arch]
    doctor.require(doctor.to_boot(arch))
    payload.write(machine.folder / PAYLOAD, kernel, settings)
    state = launch.cold(machine, kernel, settings, progress)
    machine.remember_command(state, kernel)
    snapshot = _snapshot(machine, kernel, settings, state.accel) if save else None
    try:
        if snapshot:
            snapshot.take(seconds=settings.boot_timeout)
    except (HostError, OSError) as error:
        progress.say(f"the guest cannot be saved for a faster start: {error}")
        snapshot = None
    guest, probe = Guest(machine, state, kernel, settings), None
    with guest.ssh.deadline(settings.boot_timeout, "checking the guest"):
        _wake(guest)
        tried = modules.tried_at_boot(guest) if snapshot else []
        if state.accel == "kvm" or arch.tcg_has_pmu:
            probe = stored.loads(guest.run("python3 -m pbguest.pmu").stdout, dict[str, bool])
    if snapshot:
        snapshot.seal(probe, kernel.path, tried)
    return _accept(guest, identity, probe)


def _restore(
    machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress, identity: str
) -> Guest | None:
    accel = "tcg" if launch.why_no_kvm(kernel, settings) else "kvm"
    snapshot = _snapshot(machine, kernel, settings, accel)
    if not (manifest := snapshot.put_in_place()):
        return None
    if (edited := modules.edited(Path(manifest.kernel), kernel, manifest.tried)) is None:
        return None
    qemu = [word.replace(manifest.kernel, str(kernel.path)) for word in manifest.qemu]
    try:
        state = launch.start(
            machine, kernel, settings, progress, accel, memory=snapshot.memory, qemu=qemu
        )
        from patchbed.guest.guest import Guest

        snapshot.resume(manifest, seconds=settings.hang_timeout)
        guest = Guest(machine, state, kernel, settings)
        with guest.ssh.deadline(settings.hang_timeout, "waking the guest"):
            _wake(guest)
            modules.send(guest, edited)
    except Error as error:
        progress.say(f"the saved guest does not start: {error.summary}")
        machine.stop()
        snapshot.discard()
        return None
    return _accept(guest, identity, manifest.pmu_probe)


def _wake(guest: Guest) -> None:
    """Set the guest's clock, give it entropy and check its build ID: templates/waker.pl.j2."""
    timespec = struct.pack("<2q", *divmod(time.time_ns(), 10**9))
    request = f"echo {timespec.hex()}{secrets.token_hex(32)} >/run/wake"
    notes = guest.chore(f"{request}; read -r line </run/woken; echo $line")  # No exec.
    kernel = guest.kernel
    what, seen = ("build ID", notes) if kernel.build_id else ("release", guest.tool("uname -r"))
    if (kernel.build_id or kernel.release).encode() not in seen:
        raise HostError(f"the guest is not running {kernel.image}: its {what} differs")


def _snapshot(machine: Machine, kernel: Kernel, settings: VmSettings, accel: str) -> Snapshot:
    """Builds that differ only in their modules share one, unless they need some to boot."""
    same = _entry(kernel)
    if isinstance(kernel, Build) and not initramfs.needed(kernel):
        with kernel.image.open("rb") as image:
            digest = hashlib.file_digest(image, "sha256").digest()
        same = steps.key(digest, steps.Content(kernel.path / "bpf"), kernel.trust)
    # It is stale once the host has rebooted: its CPU or its KVM may have changed.
    around = _surroundings(kernel, settings, SILENT), accel, host.boot_id()
    return Snapshot(machine, cache.digest(same, around))


def _accept(guest: Guest, identity: str, probe: dict[str, bool] | None) -> Guest:
    """Record that the guest has passed its checks, so that later commands may use it."""
    kind = "passthrough" if guest.state.accel == "kvm" else "emulated"
    guest.state = dataclasses.replace(
        guest.state,
        identity=identity,
        kernel=str(guest.kernel.image),
        pmu=kind if probe and all(probe.values()) else "none",
        pmu_probe=probe,
    )
    guest.machine.save(guest.state)
    images.note(guest.machine, guest.settings)
    return guest
