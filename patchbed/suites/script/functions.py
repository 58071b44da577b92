"""The kernel's functions and system calls, and where their arguments are."""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from patchbed.arch import ARCHES
from patchbed.errors import BadInput, CheckFailed, unknown
from patchbed.kbuild import bpf, symbols
from patchbed.kbuild.kernel import Build
from pbguest import tracefs

QUALIFIERS = ("TYPEDEF", "CONST", "VOLATILE", "RESTRICT", "TYPE_TAG")

TRACE_EVENT = "/sys/kernel/tracing/events/syscalls/sys_enter_{}/format"

Type = dict[str, Any]  # as bpftool dumps it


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
    def __init__(self, kernel: Build, read_in_guest: Callable[[str], bytes]) -> None:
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
            owner = f"sys_{function.syscall}" if function.syscall else function.symbol
            raise BadInput(f"{owner}: {unknown('argument', name, known)}")
        if not (argument := known[name]):
            raise BadInput(f"{function.symbol} does not get {name} in a register of its own")
        return argument

    def _of_syscall(self, name: str) -> dict[str, Argument | None]:
        try:
            text = self._read(TRACE_EVENT.format(name)).decode()
        except CheckFailed:
            raise BadInput(f"sys_{name} has no trace event to name its arguments") from None
        fields = re.findall(r"field:(?:const )?(.*?) ?(\w+);", text)
        own = fields[[field for _, field in fields].index("__syscall_nr") + 1 :]
        arguments: dict[str, Argument | None] = {}
        for index, (declared, field) in enumerate(own):  # The event's sizes are all a long's.
            declared = {"unsigned": "unsigned int"}.get(declared, declared.removeprefix("enum "))
            size, signed = self._shape(self._named(declared, "INT", "TYPEDEF", "ENUM"))
            if declared == "long":  # BTF has the compiler's spelling of it.
                signed = True
            offset = self.convention.syscall[index]
            arguments[field] = Argument(field, index, offset, 8 * size, signed)
        return arguments

    def _of(self, symbol: str) -> dict[str, Argument | None]:
        if not (found := self._named(symbol, "FUNC")):
            raise BadInput(
                f"the kernel's BTF does not describe {symbol}, so its arguments have no names"
            )
        arguments: dict[str, Argument | None] = {}
        registers = self.convention.function
        for index, parameter in enumerate(self._types[found["type_id"]]["params"]):
            if not parameter["type_id"]:  # the ... of a variadic function
                break
            name, (size, signed) = parameter["name"], self._shape(self._types[parameter["type_id"]])
            if size > 8:  # It takes several registers or none, and so moves all that follow.
                registers = ()
            bits = 8 * size if size in (1, 2, 4) else 64
            arguments[name] = (
                Argument(name, index, registers[index], bits, signed)
                if index < len(registers)
                else None
            )
        return arguments

    def _named(self, name: str, *kinds: str) -> Type:
        """Empty if there is none."""
        return next(
            (t for t in self._types.values() if t["name"] == name and t["kind"] in kinds), {}
        )

    def _shape(self, described: Type) -> tuple[int, bool]:
        """The size of a type, and whether it is signed. What has no size is a pointer."""
        while described.get("kind") in QUALIFIERS:
            described = self._types[described["type_id"]]
        return described.get("size", 8), described.get("encoding") == "SIGNED"

    @functools.cached_property
    def _types(self) -> dict[int, Type]:
        dump = bpf.dump_types(self._kernel, "--json")
        return {entry["id"]: entry for entry in json.loads(dump)["types"]}
