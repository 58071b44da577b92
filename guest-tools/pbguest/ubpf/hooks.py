"""A script's hooks, with the helpers through which they reach its maps and events."""

import errno
import mmap
import struct
from collections.abc import Callable, Mapping

from pbguest.maps import Map
from pbguest.record import plan
from pbguest.ubpf import machine, printf
from pbguest.ubpf.memory import Fault, Memory


class HookFault(Exception):
    pass


class Hooks:
    def __init__(
        self,
        linked: plan.Hooks,
        maps: Mapping[str, Map],
        *,
        output: Callable[[bytes], object],
        set_period: Callable[[str, int], int],
    ) -> None:
        """`maps` has those that the hooks name, and those behind the shared sections."""
        self._linked, self._output, self._change_period = linked, output, set_period
        self._memory = memory = Memory()
        regions = {name: bytearray(content) for name, content in linked["regions"].items()}
        self._code = regions.pop(plan.CODE)

        addresses = {name: memory.map(name, data, writable=False) for name, data in regions.items()}
        for name, size in linked["shared"].items():
            addresses[name] = memory.map(name, mmap.mmap(maps[name].fd, size), writable=True)
        for name in linked["maps"]:  # A map has an address, but no byte to read there.
            addresses[name] = memory.map(f"the map {name}", b"", writable=False)
        self._maps = {addresses[name]: maps[name] for name in linked["maps"]}

        for pointer in linked["pointers"]:
            address, offset = addresses[pointer["target"]] + pointer["addend"], pointer["offset"]
            if pointer["region"] == plan.CODE:  # The halves of a two-slot instruction.
                struct.pack_into("=I", self._code, offset + 4, address & 0xFFFFFFFF)
                struct.pack_into("=I", self._code, offset + 12, address >> 32)
            else:
                struct.pack_into("=Q", regions[pointer["region"]], offset, address)
        self._helpers = {n: getattr(self, f"_{name}") for n, name in enumerate(plan.HELPERS, 1)}

    def run(self, hook: str, *args: int) -> None:
        """Run a hook, if the script has it."""
        if (entry := self._linked["entries"].get(hook)) is None:
            return
        try:
            machine.run(
                bytes(self._code), args, memory=self._memory, helpers=self._helpers, entry=entry
            )
        except Fault as fault:
            place, source = self._locate(fault.pc or 0)
            raise HookFault(f"{hook} faulted at {place}: {fault.message}\n{source}") from None

    def _locate(self, pc: int) -> tuple[str, str]:
        """An instruction as llvm-objdump numbers it, and its line of source."""
        start, section = [row for row in self._linked["sections"] if row[0] <= pc][-1]
        lines = [line for first, line in self._linked["lines"] if start <= first <= pc]
        source = lines[-1] if lines else "(no source line: compile with -g)"
        return f"instruction {pc - start} of {section}", source

    def _memcmp(self, a: int, b: int, size: int, *_: int) -> int:
        return _order(*(self._memory.read(address, size & 0xFFFFFFFF) for address in (a, b)))

    def _memcpy(self, to: int, source: int, size: int, *_: int) -> int:
        self._memory.write(to, self._memory.read(source, size & 0xFFFFFFFF))
        return 0

    def _strcmp(self, a: int, b: int, *_: int) -> int:
        return _order(self._memory.string(a), self._memory.string(b))

    def _printf(self, format_address: int, *args: int) -> int:
        text = printf.render(self._memory, format_address, args)
        self._output(text)
        return len(text)

    def _map_lookup_elem(self, address: int, key: int, value: int, *_: int) -> int:
        found = self._map(address)
        return self._deliver(value, *found.lookup(self._memory.read(key, found.key_size)))

    def _map_update_elem(self, address: int, key: int, value: int, flags: int, *_: int) -> int:
        found, read = self._map(address), self._memory.read
        return found.update(read(key, found.key_size), read(value, found.value_size), flags)

    def _map_get_next_key(self, address: int, key: int, following: int, *_: int) -> int:
        found = self._map(address)
        current = self._memory.read(key, found.key_size) if key else None
        return self._deliver(following, *found.next_key(current))

    def _set_period(self, name: int, period: int, *_: int) -> int:
        if not 0 < period < 1 << 63:
            return -errno.EINVAL
        return self._change_period(self._memory.string(name).decode(errors="replace"), period)

    def _map(self, address: int) -> Map:
        if address not in self._maps:
            raise Fault(f"{address:#x} is not a map")
        return self._maps[address]

    def _deliver(self, address: int, error: int, data: bytes) -> int:
        if not error:
            self._memory.write(address, data)
        return error


def _order(a: bytes, b: bytes) -> int:
    return (a > b) - (a < b)
