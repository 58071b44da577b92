"""Sections that name a probe, and the instructions that hand its arguments to the program."""

import re
import struct
from collections.abc import Sequence

from patchbed.errors import BadInput
from patchbed.suites.script.functions import Argument, Function, Functions
from pbguest.record.plan import Probe

POSTED = re.compile(r"\s*([\w.-]+)\s*=\s*([\w.]+)(%return)?((?:\s+\S+)*)\s*")
LIBBPF = re.compile(r"k(ret)?probe/([\w.]+)")
MAX_ARGUMENTS = 3  # BPF has five registers for arguments, and ctx and err take two.

MOV, MOV_REG, ADD, OR_REG, LOAD, CALL = 0xB7, 0xBF, 0x07, 0x4F, 0x79, 0x85
SHIFT_LEFT, SHIFT_RIGHT, SHIFT_RIGHT_SIGNED = 0x67, 0x77, 0xC7
PROBE_READ_KERNEL = 113


def parse(section: str, program: str, functions: Functions) -> tuple[Probe, bytes] | None:
    """The probe that a section names, if it does, and what must run before its program."""
    names: list[str]
    if found := LIBBPF.fullmatch(section):
        name, place, returns, names = program, found[2], bool(found[1]), []
    elif found := POSTED.fullmatch(section):
        name, place, returns, names = found[1], found[2], bool(found[3]), found[4].split()
    elif "=" in section:
        raise BadInput(f'the section "{section}" is not name=function[%return] [argument...]')
    else:
        return None
    if names and returns:
        raise BadInput(f'"{section}": a function\'s arguments are gone by the time it returns')
    if len(names) > MAX_ARGUMENTS:
        raise BadInput(f'"{section}": a program can take at most {MAX_ARGUMENTS} arguments')

    function = functions.find(place)
    arguments = [functions.argument(function, name) for name in names]
    fetch = {argument.name: _fetch(function, argument) for argument in arguments}
    probe = Probe(
        name=name, program=program, function=function.symbol, returns=returns, fetch=fetch
    )
    return probe, _prologue(function, arguments, functions.convention.function[0])


def _fetch(function: Function, argument: Argument) -> str:
    place = f"+{argument.offset}($arg1)" if function.syscall else f"$arg{argument.index + 1}"
    return f"{place}:{'s' if argument.signed else 'u'}{argument.bits}"


def _prologue(function: Function, arguments: Sequence[Argument], first_argument: int) -> bytes:
    """Turn a call with (ctx) in r1 into one with (ctx, err, arguments...) in r1 to r5."""
    if not arguments:
        return b""
    code: list[tuple[int, int, int, int, int]] = []  # opcode, destination, source, offset, value
    if function.syscall:
        code += [(MOV_REG, 6, 1, 0, 0), (MOV, 7, 0, 0, 0)]
        for slot, argument in enumerate(arguments, start=1):
            code += [
                *((MOV_REG, 1, 10, 0, 0), (ADD, 1, 0, 0, -8 * slot), (MOV, 2, 0, 0, 8)),
                *((LOAD, 3, 6, first_argument, 0), (ADD, 3, 0, 0, argument.offset)),
                *((CALL, 0, 0, 0, PROBE_READ_KERNEL), (OR_REG, 7, 0, 0, 0)),
            ]
        code += [(MOV_REG, 1, 6, 0, 0), (MOV_REG, 2, 7, 0, 0)]
        code += [(LOAD, 2 + slot, 10, -8 * slot, 0) for slot in range(1, len(arguments) + 1)]
    else:
        code += [(MOV, 2, 0, 0, 0)]
        code += [(LOAD, register, 1, a.offset, 0) for register, a in enumerate(arguments, start=3)]

    for register, argument in enumerate(arguments, start=3):
        if unused := 64 - argument.bits:  # A caller may leave anything in those.
            back = SHIFT_RIGHT_SIGNED if argument.signed else SHIFT_RIGHT
            code += [(SHIFT_LEFT, register, 0, 0, unused), (back, register, 0, 0, unused)]
    return b"".join(
        struct.pack("<BBhi", op, src << 4 | dst, off, imm) for op, dst, src, off, imm in code
    )
