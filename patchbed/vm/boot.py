"""From a kernel to a guest that has proved that it runs it."""

import dataclasses
import json
import time

from patchbed import cache, doctor, files
from patchbed.arch import ARCHES
from patchbed.errors import GuestLost, HostError
from patchbed.kernel.image import Kernel
from patchbed.progress import SILENT, Progress
from patchbed.settings import VmSettings
from patchbed.vm import console, host, payload, rootfs
from patchbed.vm.console import Console
from patchbed.vm.guest import Guest, lost
from patchbed.vm.machine import PAYLOAD, Machine, State
from patchbed.workspace import GUEST_TOOLS, TEMPLATES, Workspace

# Under a KVM that works, the kernel's first line comes within about a second.
KVM_PROOF_SECONDS = 10


def boot(
    workspace: Workspace,
    kernel: Kernel,
    settings: VmSettings,
    progress: Progress = SILENT,
    *,
    clean: bool = False,
) -> Guest:
    """Keep the guest that runs this very kernel in this very way, or else start one.

    With `clean`, one that has reported trouble since it booted is not kept: it
    may be damaged, and would not repeat a WARN_ONCE.
    """
    machine = Machine(workspace.vm)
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
    cause = cause or f"its cycle counter does not {failed}. See: invoke dmesg"
    return f"{cause}.\nFor an emulated PMU: {host.EMULATED_PMU}"


def _identity(kernel: Kernel, settings: VmSettings) -> str:
    hardware = settings.cpus, settings.memory, settings.accel, settings.pmu == "off"
    software = cache.digest_files(GUEST_TOOLS), cache.digest_files(TEMPLATES), settings.idle_timeout
    return cache.digest(str(kernel.path), kernel.build_id, hardware, software)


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
    try:
        return Guest(machine, state, kernel, settings)
    except GuestLost as error:
        progress.say(f"replacing the running guest: {str(error).splitlines()[0]}")
        return None


def _start(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> Guest:
    arch = ARCHES[kernel.arch]
    doctor.require(doctor.to_boot(arch))
    machine.stop()
    machine.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    payload.write(machine.folder / PAYLOAD, kernel, settings)
    guest = Guest(machine, _launch(machine, kernel, settings, progress), kernel, settings)

    with guest.ssh.deadline(settings.boot_timeout, "checking the guest"):
        if bytes.fromhex(kernel.build_id) not in guest.read("/sys/kernel/notes"):
            raise HostError(f"the guest is not running {kernel.image}: its build ID differs")
        probe = None
        if guest.state.accel == "kvm" or arch.tcg_has_pmu:
            probe = json.loads(guest.run("python3 -m pbguest.pmu").stdout)
    kind = "passthrough" if guest.state.accel == "kvm" else "emulated"
    guest.state = dataclasses.replace(
        guest.state,
        identity=_identity(kernel, settings),
        kernel=str(kernel.image),
        pmu=kind if probe and all(probe.values()) else "none",
        pmu_probe=probe,
    )
    machine.save(guest.state)
    return guest


def _launch(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> State:
    """Use KVM only if it runs the guest: /dev/kvm can open and still do nothing."""
    arch, facts = ARCHES[kernel.arch], host.Facts.read()
    root = rootfs.image(arch, mirror=settings.debian_mirror, progress=progress)

    def attempt(accel: str, first_output: int) -> State:
        state = machine.start(kernel, root, settings, accel=accel, host_pmu=bool(facts.pmus))
        _await_ready(machine, kernel, first_output=first_output, ready=settings.boot_timeout)
        return state

    if settings.accel == "kvm":
        facts = dataclasses.replace(facts, kvm_runs_guests=None)
    no_kvm = (
        "the setting vm.accel says so" if settings.accel == "tcg" else host.why_no_kvm(facts, arch)
    )
    if no_kvm:
        if settings.accel == "kvm":
            raise HostError(f"vm.accel is kvm, but {no_kvm}")
        progress.say(f"booting under TCG emulation: {no_kvm}")
        return attempt("tcg", settings.boot_timeout)

    progress.say("booting with KVM")
    if facts.kvm_runs_guests:
        return attempt("kvm", settings.boot_timeout)
    try:
        state = attempt("kvm", KVM_PROOF_SECONDS)
    except (GuestLost, HostError):
        if settings.accel == "kvm":
            raise
        progress.say("booting under TCG emulation: KVM did not run the guest")
        state = attempt("tcg", settings.boot_timeout)  # If this fails too, KVM is not to blame.
    host.remember_kvm(works=state.accel == "kvm")
    return state


def _await_ready(machine: Machine, kernel: Kernel, *, first_output: int, ready: int) -> None:
    started = time.monotonic()
    while console.READY not in (log := Console(machine.console).peek()):
        deadline = ready if "Linux version" in log else first_output
        if not machine.running():
            if not Console(machine.console).peek().strip() and (
                complaint := machine.log.read_text(errors="replace")
            ):
                raise HostError(
                    f"QEMU did not start\n{console.ending(complaint, 5)}\nLog: {machine.log}"
                )
            raise lost(machine, kernel, "the guest stopped while booting")
        if time.monotonic() - started > deadline:
            raise lost(machine, kernel, f"the guest did not finish booting within {deadline} s")
        time.sleep(0.02)
