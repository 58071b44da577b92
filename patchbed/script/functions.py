"""The kernel's functions and system calls, and where their arguments are."""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from patchbed import process
from patchbed.arch import ARCHES
from patchbed.errors import BadInput, unknown
from patchbed.kernel import symbols
from patchbed.kernel.image import Kernel
from pbguest import tracefs

QUALIFIERS = ("TYPEDEF", "CONST", "VOLATILE", "RESTRICT", "TYPE_TAG")

TRACE_EVENT = "/sys/kernel/tracing/events/syscalls/sys_enter_{}/format"


@dataclass(frozen=True)
class Argument:
    name: str
    index: int
    offset: int  # in struct pt_regs
    bits: int = 64
    signed: bool = False


@dataclass(frozen=True)
class Function:
    symbol: str
    syscall: str = ""  # If set, the arguments are in the pt_regs that the first one points to.


class Functions:
    def __init__(self, kernel: Kernel, read_in_guest: Callable[[str], bytes]) -> None:
        self._kernel, self._read = kernel, read_in_guest
        self.convention = tracefs.CONVENTIONS[ARCHES[kernel.arch].machine]

    def find(self, name: str) -> Function:
        prefix = self.convention.syscall_prefix
        names = {symbol for _, symbol in symbols.table(self._kernel)}
        syscalls = {f"sys_{s.removeprefix(prefix)}": s for s in names if s.startswith(prefix)}
        if name in syscalls:
            return Function(syscalls[name], syscall=name.removeprefix("sys_"))
        if name not in names:
            raise unknown("kernel function", name, {*names, *syscalls})
        return Function(name)

    def argument(self, function: Function, name: str) -> Argument:
        known = (
            self._of_syscall(function.syscall) if function.syscall else self._of(function.symbol)
        )
        if name not in known:
            raise unknown(f"argument of {function.syscall or function.symbol}", name, known)
        if not (argument := known[name]):
            raise BadInput(f"{function.symbol} does not get {name} in a register of its own")
        return argument

    def _of_syscall(self, name: str) -> dict[str, Argument | None]:
        fields = re.findall(r"field:(.*?) ?(\w+);", self._read(TRACE_EVENT.format(name)).decode())
        own = fields[[field for _, field in fields].index("__syscall_nr") + 1 :]
        # The event stores each as a long. The commonest narrower types it does name.
        narrow = {"int": (32, True), "pid_t": (32, True), "unsigned int": (32, False)}
        return {
            field: Argument(
                field, index, self.convention.syscall[index], *narrow.get(kind, (64, False))
            )
            for index, (kind, field) in enumerate(own)
        }

    def _of(self, symbol: str) -> dict[str, Argument | None]:
        found = next(
            (t for t in self._types.values() if (t["kind"], t["name"]) == ("FUNC", symbol)), None
        )
        if not found:
            raise BadInput(
                f"the kernel's BTF does not describe {symbol}, so its arguments have no names"
            )
        arguments: dict[str, Argument | None] = {}
        registers = self.convention.function
        for index, parameter in enumerate(self._types[found["type_id"]]["params"]):
            kind = self._types.get(parameter["type_id"], {"kind": "VOID"})
            while kind["kind"] in QUALIFIERS:
                kind = self._types[kind["type_id"]]
            name, size = parameter["name"], kind.get("size", 8)
            if size > 8:  # It takes several registers or none, and so moves all that follow.
                registers = ()
            signed = kind.get("encoding") == "SIGNED"
            bits = 8 * size if size in (1, 2, 4) else 64
            arguments[name] = (
                Argument(name, index, registers[index], bits, signed)
                if index < len(registers)
                else None
            )
        return arguments

    @functools.cached_property
    def _types(self) -> dict[int, Any]:
        dump = process.run(["bpftool", "--json", "btf", "dump", "file", self._kernel.vmlinux])
        return {entry["id"]: entry for entry in json.loads(dump)["types"]}
