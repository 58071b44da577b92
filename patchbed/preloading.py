"""Importing ahead of time what `build`, `run` and `test` import as they go."""

import importlib

OURS = (
    *("kbuild.request", "guest.guest", "guest.payload", "runs.as_json", "runs.terminal"),
    *("suites.command", "suites.user_code", "suites.guest_tests.suite"),
    *("workflows.guests", "workflows.repeat", "workflows.testing"),
)
OTHERS = "elftools.elf.elffile", "qemu.qmp.legacy"


def slow_modules() -> None:
    for name in (*(f"patchbed.{name}" for name in OURS), *OTHERS):
        importlib.import_module(name)
