"""Failing one allocation of this process, among those that a range of code asks for.

A range is MODULE:START-END, in offsets from that module's text, or vmlinux's. The word `modules`
stands for the code of all modules, since nobody knows where one will be until it has been loaded.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from pbguest.exercise.system import attempt, read, write

SLAB, PAGES = Path("/sys/kernel/debug/failslab"), Path("/sys/kernel/debug/fail_page_alloc")
DEPTH = 12  # stack frames: the allocator's own, and a few helpers between it and the range
NEVER = 1 << 30
LAST_ADDRESS = (1 << 64) - 2  # The kernel takes a range that ends after this for no filter.
VMLINUX_BYTES = 1 << 28


class Injector:
    def __init__(self, code: str, spare: str, *, explains: bool) -> None:
        """No allocation under the range `spare` fails. With `explains`, each logs its stack."""
        self._code, self._aimed = code, (-1, -1)
        self.counted = 0  # allocations in the last block
        if code:
            self._counter = os.open("/proc/self/fail-nth", os.O_RDWR)
            start, end = _addresses(spare) if spare else (0, 0)
            _set({"ignore-gfp-wait": "N", "stacktrace-depth": DEPTH, "verbose": 2 * explains})
            _set({"reject-start": hex(start), "reject-end": hex(end)})
            attempt(write, PAGES / "ignore-gfp-highmem", "N")
            attempt(write, PAGES / "min-order", 0)

    def aim(self) -> None:
        """Find the range anew, since a module moves when it is loaded again."""
        if self._code and (wanted := _addresses(self._code)) != self._aimed:
            self._aimed = start, end = wanted
            _set({"require-start": hex(start), "require-end": hex(end)})

    def counting(self) -> contextlib.AbstractContextManager[None]:
        return self.failing(NEVER) if self._code else contextlib.nullcontext()

    @contextlib.contextmanager
    def failing(self, nth: int) -> Iterator[None]:
        os.write(self._counter, str(nth).encode())
        try:
            yield
        finally:
            self.counted = nth - int(os.pread(self._counter, 32, 0))
            os.write(self._counter, b"0")


def _set(values: dict[str, object]) -> None:
    for injector in filter(Path.exists, (SLAB, PAGES)):
        for name, value in values.items():
            write(injector / name, value)


def _addresses(code: str) -> tuple[int, int]:
    if code == "modules":
        # Of our architectures, only x86 has them above vmlinux.
        above = os.uname().machine == "x86_64"
        return (_text() + VMLINUX_BYTES, LAST_ADDRESS) if above else (1, _text())
    module, _, offsets = code.partition(":")
    try:
        base = _text() if module == "vmlinux" else int(read(_section(module)), 16)
    except FileNotFoundError:  # It is not loaded.
        return 0, 0
    start, end = (base + int(offset, 16) for offset in offsets.split("-"))
    return start, end


def _section(module: str) -> str:
    return f"/sys/module/{module}/sections/.text"


@functools.cache
def _text() -> int:
    with Path("/proc/kallsyms").open(buffering=1024) as symbols:
        return next(int(line.split()[0], 16) for line in symbols if line.endswith(" _stext\n"))
