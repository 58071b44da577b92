"""From a kernel to a guest that has proved that it runs it."""

from __future__ import annotations

import dataclasses
import json
import secrets
import struct
import time
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed import cache, doctor, files, process
from patchbed.arch import ARCHES
from patchbed.build.kernel import Kernel
from patchbed.errors import Error, GuestLost, HostError
from patchbed.guest import console, host, launch, shares
from patchbed.guest.console import Console
from patchbed.guest.machine import PAYLOAD, Machine
from patchbed.guest.snapshot import Snapshot
from patchbed.progress import SILENT, Progress
from patchbed.settings import VmSettings
from patchbed.workspace import GUEST_TOOLS, PROGRAM, TEMPLATES, Workspace

if TYPE_CHECKING:  # It brings paramiko, which is loaded while QEMU reads a snapshot.
    from patchbed.guest.guest import Guest


def boot(
    workspace: Workspace,
    kernel: Kernel,
    settings: VmSettings,
    progress: Progress = SILENT,
    *,
    clean: bool = False,
    paused: bool = False,
) -> Guest:
    """Keep the guest that runs this very kernel in this very way, or else start one.

    With `clean`, one that has reported trouble since it booted is not kept: it
    may be damaged, and would not repeat a WARN_ONCE.
    """
    machine = Machine(workspace.vm, paused)
    with cache.locked(machine.folder, progress):
        files.save(workspace.vm_settings, settings)
        guest = _keep(machine, kernel, settings, progress, clean=clean)
        if not guest:
            try:
                guest = _start(machine, kernel, settings, progress)
            except BaseException:
                machine.stop()
                raise
        if settings.pmu == "require" and guest.state.pmu == "none":
            guest.close()
            machine.stop()
            raise HostError(f"a PMU is required, and the guest has none: {why_no_pmu(guest)}")
        return guest


def why_no_pmu(guest: Guest) -> str:
    arch, state = ARCHES[guest.kernel.arch], guest.state
    if guest.settings.pmu == "off":
        return "--pmu off hides it"
    failed = next((step for step, passed in (state.pmu_probe or {}).items() if not passed), "open")
    cause = host.why_no_pmu(host.Facts.read(), arch, state.accel)
    cause = cause or f"its cycle counter does not {failed}. See: {PROGRAM} dmesg"
    return f"{cause}.\nFor an emulated PMU: {host.EMULATED_PMU}"


def _identity(kernel: Kernel, settings: VmSettings) -> str:
    hardware = settings.cpus, settings.memory, settings.accel, settings.pmu == "off"
    software = cache.digest_files(GUEST_TOOLS), cache.digest_files(TEMPLATES), settings.idle_timeout
    openings = settings.network, shares.of(settings)
    return cache.digest(str(kernel.path), kernel.build_id, hardware, software, openings)


def _keep(
    machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress, *, clean: bool
) -> Guest | None:
    state = machine.state()
    if not state or state.identity != _identity(kernel, settings):
        return None
    since_boot = Console(machine.console).peek().partition(console.READY)[2]
    if clean and console.reports(since_boot):
        progress.say("the running guest has reported trouble, so it is replaced")
        return None
    from patchbed.guest.guest import Guest

    try:
        return Guest(machine, state, kernel, settings)
    except GuestLost as error:
        progress.say(f"replacing the running guest: {str(error).splitlines()[0]}")
        return None


def _start(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> Guest:
    machine.stop()
    machine.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    saving = settings.snapshots and not shares.of(settings)  # QEMU cannot save a mounted share.
    if saving and (guest := _restore(machine, kernel, settings, progress)):
        return guest
    from patchbed.guest import payload  # Only a cold boot needs Jinja.
    from patchbed.guest.guest import Guest

    arch = ARCHES[kernel.arch]
    doctor.require(doctor.to_boot(arch))
    payload.write(machine.folder / PAYLOAD, kernel, settings)
    state = launch.cold(machine, kernel, settings, progress)
    snapshot = _snapshot(machine, kernel, settings, state.accel) if saving else None
    try:
        if snapshot:
            snapshot.take(seconds=settings.boot_timeout)
    except (HostError, OSError) as error:
        progress.say(f"the guest cannot be saved for a faster start: {error}")
        snapshot = None
    guest, probe = Guest(machine, state, kernel, settings), None
    with guest.ssh.deadline(settings.boot_timeout, "checking the guest"):
        _wake(guest)
        if state.accel == "kvm" or arch.tcg_has_pmu:
            probe = json.loads(guest.run("python3 -m pbguest.pmu").stdout)
    if snapshot:
        snapshot.seal(probe)
    return _accept(guest, probe)


def _restore(
    machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress
) -> Guest | None:
    accel = "tcg" if launch.why_no_kvm(kernel, settings) else "kvm"
    snapshot = _snapshot(machine, kernel, settings, accel)
    if not (manifest := snapshot.lay_out()):
        return None
    try:
        state = launch.start(
            machine, kernel, settings, progress, accel, memory=snapshot.memory, qemu=manifest.qemu
        )
        from patchbed.guest.guest import Guest

        snapshot.resume(manifest, seconds=settings.hang_timeout)
        guest = Guest(machine, state, kernel, settings)
        with guest.ssh.deadline(settings.hang_timeout, "waking the guest"):
            _wake(guest)
    except Error as error:
        progress.say(f"the saved guest does not start: {str(error).splitlines()[0]}")
        machine.stop()
        snapshot.discard()
        return None
    return _accept(guest, manifest.pmu_probe)


def _wake(guest: Guest) -> None:
    """Give it the time and entropy, and check its build ID, through templates/waker.pl.j2."""
    timespec = struct.pack("<2q", *divmod(time.time_ns(), 10**9))
    request = f"echo {timespec.hex()}{secrets.token_hex(32)} >/run/wake"
    notes = guest.tool(f"{request}; read -r line </run/woken; echo $line")  # Built-ins, all.
    if guest.kernel.build_id.encode() not in notes:
        raise HostError(f"the guest is not running {guest.kernel.image}: its build ID differs")


def _snapshot(machine: Machine, kernel: Kernel, settings: VmSettings, accel: str) -> Snapshot:
    """It is stale once QEMU, our way of starting it, or the host's kernel may have changed."""
    qemu = process.which(doctor.qemu(ARCHES[kernel.arch]).name)
    host_side = qemu and Path(qemu).stat().st_mtime_ns, cache.digest_files(Path(__file__).parent)
    key = cache.digest(_identity(kernel, settings), accel, host_side, host.boot_id())
    return Snapshot(machine, key)


def _accept(guest: Guest, probe: dict[str, bool] | None) -> Guest:
    """Record that it has proved itself."""
    kind = "passthrough" if guest.state.accel == "kvm" else "emulated"
    guest.state = dataclasses.replace(
        guest.state,
        identity=_identity(guest.kernel, guest.settings),
        kernel=str(guest.kernel.image),
        pmu=kind if probe and all(probe.values()) else "none",
        pmu_probe=probe,
    )
    guest.machine.save(guest.state)
    return guest
