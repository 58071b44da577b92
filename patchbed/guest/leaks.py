"""Asking kmemleak what has leaked."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING

from patchbed.guest import kernel_log
from patchbed.guest.kernel_log import KernelReport
from patchbed.kbuild.kernel import Kernel

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

CONTROL = "/sys/kernel/debug/kmemleak"
MIN_AGE_MS = 5000  # kmemleak passes over younger objects.
BETWEEN_SCANS_MS = 1000
OBJECT = re.compile(r"^unreferenced object (\S+).*\n(?: .*\n)*", re.MULTILINE)
PID = re.compile(r'", pid (\d+), jiffies')
INTERRUPT_PID = "0"
ALLOCATOR = re.compile(r"\w*(?:alloc|kmemleak|dup)\w*")
# What the kernel logs of any scan that finds something.
SUMMARY = re.compile(r"kmemleak: \d+ new suspected memory leaks")
FIRST_WITH_SHEAVES = 6, 18


def options(kernel: Kernel) -> list[str]:
    """Return the options that the kernel needs for a scan."""
    return ["DEBUG_KMEMLEAK", *(["SLUB_DEBUG"] if _has_sheaves(kernel) else [])]


def parameters(kernel: Kernel) -> list[str]:
    """Return the parameters that the kernel needs for a scan."""
    return ["kmemleak=on", *(["slub_debug=F"] if _has_sheaves(kernel) else [])]


def _has_sheaves(kernel: Kernel) -> bool:
    """A sheaf keeps the addresses of the objects that it has handed out, which hides most leaks.

    SLUB gives none to a cache that has a debugging flag.
    """
    config = kernel.read_options()
    lacks_them = "y" in (config.get("SLUB_DEBUG_ON"), config.get("SLUB_TINY"))
    return kernel.version >= FIRST_WITH_SHEAVES and not lacks_them


def find(guest: "Guest") -> list[KernelReport]:
    """What two scans both find. A pointer that is on the move can hide an object from one."""

    def scan(stacks: str) -> str:
        words = f"stack={stacks} scan stack=on"
        line = f"for word in {words}; do echo $word >{CONTROL} || exit; done; busybox cat {CONTROL}"
        return guest.tool(line).decode(errors="replace")

    def suspects() -> str:
        guest.wait(BETWEEN_SCANS_MS)
        if not (without_stacks := scan("off")):
            return ""
        tasks = guest.tool("echo /proc/[0-9]*/task/*").decode()
        return not_on_a_stack(without_stacks, scan("on"), re.findall(r"task/(\d+)", tasks))

    with guest.watched(), guest.ssh.deadline(guest.settings.run_timeout, "scanning for leaks"):
        guest.wait(MIN_AGE_MS)
        scan("off")  # This finds little: an object must be unchanged since an earlier scan.
        return in_both(first, suspects()) if (first := suspects()) else []


def not_on_a_stack(without_stacks: str, with_stacks: str, tasks: Collection[str]) -> str:
    """Let a pointer on a stack excuse an object only while the task that allocated it lives.

    Stacks are full of pointers to what was freed. Each would hide the next object at its address.
    """
    unexcused, living = set(OBJECT.findall(with_stacks)), {INTERRUPT_PID, *tasks}
    return "".join(
        found[0]
        for found in OBJECT.finditer(without_stacks)
        if found[1] in unexcused or living.isdisjoint(PID.findall(found[0])[:1])
    )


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
