"""Spending less of a command's time on Python's imports."""

import atexit
import gc
import importlib

OURS = (
    *("kbuild.request", "guest.guest", "guest.payload", "runs.as_json", "runs.terminal"),
    *("suites.command", "suites.user_code", "suites.guest_tests.suite"),
    *("workflows.guests", "workflows.repeat", "workflows.testing"),
)
OTHERS = "elftools.elf.elffile", "qemu.qmp.legacy"
ALLOCATIONS = 20_000  # between two searches of the youngest objects


def spare_the_collector() -> None:
    """Its searches of the modules, as they load and at the exit, take a fifth of a second."""
    gc.set_threshold(ALLOCATIONS)
    atexit.register(gc.freeze)


def slow_modules() -> None:
    """Import now what `build`, `run` and `test` import as they go."""
    for name in (*(f"patchbed.{name}" for name in OURS), *OTHERS):
        importlib.import_module(name)
