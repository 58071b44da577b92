"""Starting QEMU with the best accelerator that works, and waiting for the kernel to boot."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from patchbed.arch import ARCHES
from patchbed.build.kernel import Kernel
from patchbed.errors import GuestLost, HostError
from patchbed.guest import console, host, rootfs
from patchbed.guest.console import Console
from patchbed.guest.loss import lost
from patchbed.guest.machine import Machine, State
from patchbed.guest.watch import Watch
from patchbed.progress import Progress
from patchbed.settings import VmSettings

# Under a KVM that works, the kernel's first line comes within about a second.
KVM_PROOF_SECONDS = 10


def cold(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> State:
    """Use KVM only if it runs the guest: /dev/kvm can open and still do nothing."""

    def attempt(accel: str, first_output: int = settings.boot_timeout) -> State:
        state = start(machine, kernel, settings, progress, accel)
        _await_ready(machine, kernel, settings, first_output)
        return state

    if no_kvm := why_no_kvm(kernel, settings):
        progress.say(f"booting under TCG emulation: {no_kvm}")
        return attempt("tcg")
    progress.say("booting with KVM")
    if host.Facts.read().kvm_runs_guests:
        return attempt("kvm")
    try:
        state = attempt("kvm", KVM_PROOF_SECONDS)
    except (GuestLost, HostError):
        if settings.accel == "kvm":
            raise
        progress.say("booting under TCG emulation: KVM did not run the guest")
        state = attempt("tcg")  # If this fails too, KVM is not to blame.
    host.remember_kvm(works=state.accel == "kvm")
    return state


def why_no_kvm(kernel: Kernel, settings: VmSettings) -> str | None:
    """Raises HostError if the settings insist on it."""
    arch, facts = ARCHES[kernel.arch], host.Facts.read()
    if settings.accel == "tcg":
        return "the setting vm.accel says so"
    if settings.accel == "auto":
        return host.why_no_kvm(facts, arch)
    if cause := host.why_no_kvm(dataclasses.replace(facts, kvm_runs_guests=None), arch):
        raise HostError(f"vm.accel is kvm, but {cause}")
    return None


def start(
    machine: Machine,
    kernel: Kernel,
    settings: VmSettings,
    progress: Progress,
    accel: str,
    *,
    memory: Path | None = None,
    qemu: Sequence[str] = (),
) -> State:
    root = rootfs.image(ARCHES[kernel.arch], mirror=settings.debian_mirror, progress=progress)
    host_pmu = bool(host.Facts.read().pmus)
    return machine.start(
        kernel, root, settings, accel=accel, host_pmu=host_pmu, memory=memory, qemu=qemu
    )


def _await_ready(machine: Machine, kernel: Kernel, settings: VmSettings, first_output: int) -> None:
    watch = Watch(machine, settings)
    while console.READY not in (log := Console(machine.console).peek()):
        deadline = settings.boot_timeout if "Linux version" in log else first_output
        if cause := watch.trouble():
            complaint = machine.log.read_text(errors="replace")
            if complaint and not Console(machine.console).peek().strip():
                ending = console.ending(complaint, 5)
                raise HostError(f"QEMU did not start\n{ending}\nLog: {machine.log}")
            raise lost(machine, kernel, f"{cause} while booting")
        if watch.now() > deadline:
            raise lost(machine, kernel, f"the guest did not finish booting within {deadline} s")
        time.sleep(0.02)
