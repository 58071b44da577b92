"""The kernel's command line."""

from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.guest import checkers, leaks
from patchbed.kbuild.kernel import Kernel
from patchbed.settings import VmSettings, words

# The guest would not boot, or its log would go elsewhere.
OURS = "init", "root", "rootfstype", "console", "--"
MAX_BYTES = 1024  # of the 2048 that the kernel keeps


def of(kernel: Kernel, settings: VmSettings, *, accel: str, root: str, payload: str) -> list[str]:
    arch = ARCHES[kernel.arch]
    return [
        # The console is the evidence, so nothing may be kept from it.
        "ignore_loglevel",
        f"console={arch.console}",
        arch.early_console,
        "printk.time=1",
        "printk.devkmsg=on",
        # With -no-reboot, these turn a dead kernel into QEMU's exit.
        # For a dump, QEMU must stay until somebody has come for it.
        f"panic={settings.idle_timeout if settings.dump else -1}",
        "softlockup_panic=1",
        *(checkers.PATIENT_DETECTORS if checkers.is_slow(kernel) else []),
        # Closing a probe waits for several grace periods.
        "rcupdate.rcu_expedited=1",
        # Code at a new address is translated anew, which makes each exec three times as slow.
        *(["norandmaps"] if accel == "tcg" else []),
        # The check waits for ticks, and panics if a busy host is late with them.
        *(["no_timer_check"] if arch.name == "x86_64" else []),
        # On AMD, KVM leaves the counters in reach whatever QEMU is told.
        *(["initcall_blacklist=init_hw_perf_events"] if settings.pmu == "off" else []),
        *(leaks.parameters(kernel) if settings.leaks else []),
        "rootfstype=squashfs",
        f"patchbed_root=/dev/{root}",
        f"patchbed_disk=/dev/{payload}",
        *appended(settings),
        # virtme-ng names its own init last. After "--" that is a mere argument to ours.
        # A tab, since argparse eats a lone "--" and virtme-ng quotes a space.
        "init=/sbin/patchbed-init\t--",
    ]


def appended(settings: VmSettings) -> list[str]:
    parameters = words("append", settings.append)
    for parameter in parameters:
        if parameter.partition("=")[0] in OURS:
            raise BadInput(f"leave {parameter} out of --append: patchbed sets that itself")
        if '"' in parameter or not parameter.isprintable():
            raise BadInput(f"a kernel parameter cannot hold what {parameter!r} does")
    if len(settings.append.encode()) > MAX_BYTES:
        raise BadInput(f"--append takes up to {MAX_BYTES} bytes, as the kernel cuts its line short")
    return parameters
