"""Asking kmemleak what has leaked."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from patchbed.guest import kernel_log
from patchbed.guest.kernel_log import KernelReport

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

CONTROL = "/sys/kernel/debug/kmemleak"
MIN_AGE_MS = 5000  # kmemleak passes over younger objects.
BETWEEN_SCANS_MS = 1000
OBJECT = re.compile(r"^unreferenced object (\S+).*\n(?: .*\n)*", re.MULTILINE)
ALLOCATOR = re.compile(r"\w*(?:alloc|kmemleak|dup)\w*")
# What the kernel logs of any scan that finds something.
SUMMARY = re.compile(r"kmemleak: \d+ new suspected memory leaks")


def find(guest: "Guest") -> list[KernelReport]:
    """What two scans both find. A pointer that is on the move can hide an object from one."""

    def scan(after_ms: int) -> str:
        guest.wait(after_ms)
        printed = guest.tool(f"echo scan >{CONTROL} && busybox cat {CONTROL}")
        return printed.decode(errors="replace")

    with guest.watched(), guest.ssh.deadline(guest.settings.run_timeout, "scanning for leaks"):
        scan(MIN_AGE_MS)  # This finds little: an object must be unchanged since an earlier scan.
        suspects = scan(BETWEEN_SCANS_MS)
        return in_both(suspects, scan(BETWEEN_SCANS_MS)) if suspects else []


def in_both(first: str, second: str) -> list[KernelReport]:
    """One report for each place that allocated them."""
    earlier = set(OBJECT.findall(first))
    by_stack = defaultdict(list)
    for found in OBJECT.finditer(second):
        if found[1] in earlier:
            by_stack[found[0].partition("backtrace")[2].partition("\n")[2]].append(found[0])

    reports = []
    for stack, objects in by_stack.items():
        functions = kernel_log.FUNCTION.findall(stack)
        caller = next((name for name in functions if not _allocates(name)), "an unknown function")
        headline = f"kmemleak: memory that {caller} allocated has leaked"
        count = f"objects from this place: {len(objects)}. The first:"
        reports.append(KernelReport(headline, (headline, count, *objects[0].splitlines()), ""))
    return reports


def _allocates(function: str) -> bool:
    return bool(ALLOCATOR.fullmatch(function) or kernel_log.MESSENGER.fullmatch(function))
