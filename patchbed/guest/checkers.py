"""The checkers that a kernel has, and the time that they cost it."""

import dataclasses
from collections.abc import Mapping

from patchbed.kbuild.kernel import Kernel
from patchbed.settings import VmSettings

LOCKDEP, KMEMLEAK, FAULT_INJECTION = "lockdep", "kmemleak", "fault injection"
NAMES = {
    "KASAN": "KASAN",
    "KMSAN": "KMSAN",
    "KCSAN": "KCSAN",
    "KFENCE": "KFENCE",
    "UBSAN": "UBSAN",
    "PROVE_LOCKING": LOCKDEP,
    "PROVE_RCU_LIST": "RCU list checks",
    "DEBUG_ATOMIC_SLEEP": "atomic-sleep checks",
    "DEBUG_OBJECTS": "debugobjects",
    "DEBUG_LIST": "list checks",
    "DEBUG_KMEMLEAK": KMEMLEAK,
    "FAILSLAB": FAULT_INJECTION,
}
SLOW = {"KASAN", "KMSAN", "KCSAN", LOCKDEP}
SLOWDOWN = 4
TIMEOUTS = "boot_timeout", "hang_timeout", "run_timeout", "test_timeout"
# The kernel's own defaults, times SLOWDOWN. A soft lockup is still reported before vm.hang_timeout.
PATIENT_DETECTORS = (
    "watchdog_thresh=40",
    "rcupdate.rcu_cpu_stall_timeout=84",
    "sysctl.kernel.hung_task_timeout_secs=480",
)


def of(kernel: Kernel) -> list[str]:
    """Return the names of the kernel's checkers."""
    return in_config(kernel.read_options())


def in_config(config: Mapping[str, str]) -> list[str]:
    return [name for option, name in NAMES.items() if config.get(option) == "y"]


def is_slow(kernel: Kernel) -> bool:
    return not SLOW.isdisjoint(of(kernel))


def allowing_for(kernel: Kernel, settings: VmSettings) -> VmSettings:
    """Return the settings with longer timeouts for a slow kernel, where the user has set none."""
    usual = VmSettings()
    unset = [name for name in TIMEOUTS if getattr(settings, name) == getattr(usual, name)]
    longer = {name: SLOWDOWN * getattr(usual, name) for name in unset}
    return dataclasses.replace(settings, **longer) if is_slow(kernel) else settings
