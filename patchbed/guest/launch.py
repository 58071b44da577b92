"""Starting QEMU with the best accelerator that works, and waiting for the kernel to boot."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbed.arch import ARCHES
from patchbed.errors import GuestLost, HostError
from patchbed.guest import checkers, host, kernel_log, pvh, rootfs
from patchbed.guest.console import READY, Console
from patchbed.guest.loss import give_up
from patchbed.guest.machine import Machine, State
from patchbed.guest.watchdog import Watchdog
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.progress import Progress
from patchbed.settings import VmSettings

# For the kernel's first line. A KVM that works takes about a second, even for a kernel with KASAN.
# One that emulates each instruction gets there in the end, so it must not be given longer.
KVM_PROOF_SECONDS, KVM_PROOF_SHARE = 10, 1 / 12
PVH_PROOF_SECONDS = 10  # likewise. If that was too few, the image is booted after all.
STALL = re.compile(r"BUG: soft lockup|detected (expedited )?stall")


def cold(machine: Machine, kernel: Kernel, settings: VmSettings, progress: Progress) -> State:
    """Boot with KVM if that runs guests. /dev/kvm can open and still run nothing."""

    def attempt(accel: str, first_output: float = settings.boot_timeout) -> State:
        pvh_failed = False
        if isinstance(kernel, Build) and pvh.will_do(machine, kernel, settings):
            try:
                return boot(accel, min(first_output, PVH_PROOF_SECONDS), kernel.vmlinux)
            except (GuestLost, HostError):  # Its QEMU has ended.
                if _has_kernel_output(Console(machine.console).unread()):
                    raise
                pvh_failed = True
        state = boot(accel, first_output)
        pvh.note_boot_of_image(machine, kernel, pvh_failed=pvh_failed)
        return state

    def boot(accel: str, first_output: float, vmlinux: Path | None = None) -> State:
        state = start(machine, kernel, settings, progress, accel, vmlinux=vmlinux)
        watchdog = Watchdog(machine, settings)
        try:
            with progress.step("booting", often_quick=True):
                _await_ready(machine, state, kernel, settings, first_output, watchdog)
        except GuestLost:
            if not (watchdog.was_starved and STALL.search(Console(machine.console).unread())):
                raise
            # The guest's clock runs on while QEMU waits for a CPU.
            progress.say("the kernel stalled while this host was busy, so it gets more time")
            patient = " ".join([*checkers.PATIENT_DETECTORS, settings.append])
            machine.stop()
            state = start(machine, kernel, replace(settings, append=patient), progress, accel)
            _await_ready(
                machine, state, kernel, settings, first_output, Watchdog(machine, settings)
            )
        return state

    if no_kvm := why_no_kvm(kernel, settings):
        progress.say_once(f"booting under TCG emulation: {no_kvm}")
        return attempt("tcg")
    progress.say_once("booting with KVM")
    if host.Facts.read().kvm_runs_guests:
        return attempt("kvm")
    try:
        state = attempt("kvm", min(KVM_PROOF_SECONDS, settings.boot_timeout * KVM_PROOF_SHARE))
        refusal = ""
    except (GuestLost, HostError) as error:
        # If the kernel has printed anything, KVM has run it, and the failure is the kernel's own.
        if settings.accel == "kvm" or _has_kernel_output(Console(machine.console).unread()):
            raise
        said = Console(machine.log).tail().strip().splitlines()
        refusal = said[-1] if said and isinstance(error, HostError) else ""
        progress.say(f"booting under TCG emulation: {host.why_kvm_failed(refusal)}")
        state = attempt("tcg")  # If this fails too, KVM is not to blame.
    host.remember_kvm(works=state.accel == "kvm", refusal=refusal)
    return state


def why_no_kvm(kernel: Kernel, settings: VmSettings) -> str | None:
    """Why the guest must be emulated, if it must. With vm.accel = kvm, that is a HostError."""
    arch, facts = ARCHES[kernel.arch], host.Facts.read()
    if settings.accel == "tcg":
        return "the setting vm.accel says so"
    if settings.accel == "auto":
        return host.why_no_kvm(facts, arch)
    if cause := host.why_no_kvm(replace(facts, kvm_runs_guests=None), arch):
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
    vmlinux: Path | None = None,
) -> State:
    root = rootfs.image(ARCHES[kernel.arch], settings, progress)
    host_pmu = bool(host.Facts.read().pmus)
    return machine.start(
        kernel,
        root,
        settings,
        accel=accel,
        host_pmu=host_pmu,
        memory=memory,
        qemu=qemu,
        vmlinux=vmlinux,
    )


def _has_kernel_output(log: str) -> bool:
    return "Linux version" in log or bool(kernel_log.scan(log))


def _await_ready(
    machine: Machine,
    state: State,
    kernel: Kernel,
    settings: VmSettings,
    first_output: float,
    watchdog: Watchdog,
) -> None:
    console = Console(machine.console)
    while console.read_through(READY) is None:
        if cause := watchdog.trouble():
            complaint = Console(machine.log).tail()
            if complaint and not console.unread().strip():
                last_lines = "\n".join(complaint.splitlines()[-5:])
                raise HostError(f"QEMU did not start\n{last_lines}\nLog: {machine.log}")
            raise give_up(machine, state, kernel, console, f"{cause} while booting")
        waited = watchdog.now()
        if waited > settings.boot_timeout or (
            waited > first_output and not _has_kernel_output(console.unread())
        ):
            cause = f"the guest did not finish booting within {waited:.0f} s"
            raise give_up(machine, state, kernel, console, cause)
        time.sleep(0.01)
