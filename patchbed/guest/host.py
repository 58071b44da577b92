"""What the host can give a guest: KVM and a PMU, and if not, why not."""

import contextlib
import os
import platform
import time
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache
from patchbed.arch import Arch
from patchbed.workspace import PROGRAM

EMULATED_PMU = f"{PROGRAM} build --arch arm64 boot --pmu require test"
REFUSAL_SECONDS = 1800  # Another hypervisor may have had the CPU, and asking again costs little.


@dataclass(frozen=True)
class Facts:
    machine: str
    kvm_exists: bool
    kvm_accessible: bool
    kvm_runs_guests: bool | None  # None until a boot has shown it.
    kvm_enable_pmu: bool | None  # The module parameter, which only x86 has.
    virtual: bool
    pmus: tuple[str, ...]  # of the CPUs, under /sys/bus/event_source/devices
    kvm_refusal: str = ""  # what QEMU said, if it would not start with KVM

    @classmethod
    def read(cls, root: Path = Path("/")) -> "Facts":
        def text(path: str | Path) -> str:
            with contextlib.suppress(OSError):
                return (root / path).read_text().strip()
            return ""

        answer, _, refusal = text(_kvm_note()).partition("\n")
        if refusal and time.time() - _kvm_note().stat().st_mtime > REFUSAL_SECONDS:
            answer = refusal = ""
        devices = sorted((root / "sys/bus/event_source/devices").glob("*"))
        return cls(
            machine=platform.machine(),
            kvm_exists=(root / "dev/kvm").exists(),
            kvm_accessible=os.access(root / "dev/kvm", os.R_OK | os.W_OK),
            kvm_runs_guests={"yes": True, "no": False}.get(answer),
            kvm_refusal=refusal,
            kvm_enable_pmu={"Y": True, "N": False}.get(
                text("sys/module/kvm/parameters/enable_pmu")
            ),
            virtual="hypervisor" in text("proc/cpuinfo").split(),
            # A CPU's PMU is called "cpu", or else lists the CPUs that have it.
            pmus=tuple(d.name for d in devices if d.name == "cpu" or (d / "cpus").exists()),
        )


def why_kvm_failed(refusal: str) -> str:
    return f"QEMU refused KVM ({refusal})" if refusal else "KVM opens but did not run a guest"


def remember_kvm(*, works: bool, refusal: str = "") -> None:
    _kvm_note().parent.mkdir(parents=True, exist_ok=True)
    _kvm_note().write_text("yes" if works else f"no\n{refusal}")


def _kvm_note() -> Path:
    """What we learn of KVM holds until its module is loaded again, or the host reboots."""
    device = Path("/dev/kvm")
    return cache.root() / "kvm" / f"{boot_id()}-{device.exists() and device.stat().st_ino}"


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def why_no_kvm(facts: Facts, arch: Arch) -> str | None:
    if facts.machine != arch.machine:
        return f"KVM cannot run {arch.name} guests on an {facts.machine} host"
    if not facts.kvm_exists:
        cure = "Enable nested virtualization outside this VM"
        if not facts.virtual:
            cure = "Enable virtualization in the firmware, and load the KVM module"
        return f"there is no KVM (/dev/kvm is missing). {cure}"
    if not facts.kvm_accessible:
        return "you have no access to KVM (/dev/kvm). Join the group kvm, and log in again"
    if facts.kvm_runs_guests is False:
        return f"{why_kvm_failed(facts.kvm_refusal)}. To try it again, set INVOKE_VM_ACCEL=kvm"
    return None


def why_no_pmu(facts: Facts, arch: Arch, accel: str) -> str | None:
    """The cause and the cure, or None if nothing that we know of stands in the way."""
    if accel == "tcg":
        if arch.tcg_has_pmu:
            return None
        cause = why_no_kvm(facts, arch) or "the setting vm.accel turns KVM off"
        return f"QEMU emulates no {arch.name} PMU, and passing one through takes KVM: {cause}"
    if not facts.pmus:
        if facts.virtual:
            return "this host is a VM whose hypervisor hides the PMU. Enable the virtual PMU there"
        return "the host's kernel has no driver for this CPU's PMU. See: dmesg | grep -i pmu"
    if len(facts.pmus) > 1:
        cure = "Pin QEMU to one kind of core, with taskset"
        if facts.machine == "x86_64":
            cure = "KVM offers no PMU there. Turn off the efficiency cores in the firmware"
        return f"the host has hybrid cores ({', '.join(facts.pmus)}). {cure}"
    if facts.kvm_enable_pmu is False:
        return "kvm.enable_pmu is off. Reload the kvm module with enable_pmu=1"
    return None
