"""Linking a script's hooks for the interpreter. The guest only has to fill in addresses."""

import struct

from patchbed.errors import BadInput, unknown
from patchbed.suites.script.btf_ext import BtfExt
from patchbed.suites.script.elf import Elf
from pbguest.record.plan import CODE, HELPERS, HOOKS, Hooks, Pointer

PREFIX = "UBPF;"
MAP_SECTIONS = ("maps", ".maps")
CALL = 0x85


def link(elf: Elf) -> Hooks:
    """Lay the hooks and the functions in .text end to end, and resolve what they can reach."""
    own = [section for section in elf.code_sections() if section.startswith(PREFIX)]
    hooks = Hooks(
        entries={}, programs=[], regions={}, shared={}, maps=[], pointers=[], sections=[], lines=[]
    )
    code, starts, debug = bytearray(), {}, BtfExt(elf)
    for section in [*own, ".text"] if own and ".text" in elf else own:
        starts[section] = len(code)
        hooks["sections"].append((len(code) // 8, section))
        hooks["lines"] += [((len(code) + at) // 8, line) for at, line in debug.lines(section)]
        code += elf.data(section)

    pending = []
    for section in own:
        if (name := section.removeprefix(PREFIX).strip()) not in HOOKS:
            raise unknown("hook", name, HOOKS)
        hooks["entries"][name] = starts[section] // 8
        hooks["programs"].append(only_function(elf, section))
        pending.append((section, 0))

    # Only what the hooks call: the rest of .text is for the kernel, with its helpers.
    linked = set()
    while pending:
        if (place := pending.pop()) not in linked:
            linked.add(place)
            pending += _link_function(elf, hooks, code, starts, *place)
    hooks["regions"][CODE] = bytes(code)
    return hooks


def only_function(elf: Elf, section: str) -> str:
    functions = [symbol.name for symbol in elf.defined(section, "FUNC")]
    if len(functions) != 1:
        raise BadInput(f'the section "{section}" must have one function, not {len(functions)}')
    return functions[0]


def _link_function(
    elf: Elf, hooks: Hooks, code: bytearray, starts: dict[str, int], section: str, start: int
) -> list[tuple[str, int]]:
    """Link the function at a section's offset, and return those that it calls."""
    [function] = [s for s in elf.defined(section, "FUNC") if s.value == start][:1]
    relocations = {relocation.offset: relocation for relocation in elf.relocations(section)}
    callees = []
    for offset in range(start, start + function.size, 8):
        here = starts[section] + offset
        opcode, registers, value = struct.unpack_from("<BB2xi", code, here)
        relocation = relocations.get(offset)
        if relocation and not relocation.symbol.section:
            raise unknown("helper", relocation.symbol.name, (f"ubpf_{name}" for name in HELPERS))

        if opcode == CALL and registers >> 4 == 1:
            callee = (section, offset + 8 * (value + 1))
            if relocation:
                callee = (relocation.symbol.section, relocation.symbol.value + 8 * (value + 1))
            struct.pack_into("<i", code, here + 4, (starts[callee[0]] + callee[1] - here) // 8 - 1)
            callees.append(callee)
        elif opcode == CALL and not 1 <= value <= len(HELPERS):
            known = ", ".join(f"{number} ubpf_{name}" for number, name in enumerate(HELPERS, 1))
            raise BadInput(f"{function.name} calls the unknown helper {value}. Hooks have: {known}")
        elif relocation and relocation.symbol.section in MAP_SECTIONS:
            symbol, addend = elf.target(section, relocation)
            hooks["maps"] = sorted({*hooks["maps"], symbol.name})
            hooks["pointers"].append(
                Pointer(region=CODE, offset=here, target=symbol.name, addend=addend)
            )
        elif relocation:
            _point(
                elf, hooks, CODE, here, relocation.symbol.section, relocation.symbol.value + value
            )
    return callees


def _point(elf: Elf, hooks: Hooks, region: str, offset: int, section: str, addend: int) -> None:
    hooks["pointers"].append(Pointer(region=region, offset=offset, target=section, addend=addend))
    if section.startswith((".bss", ".data")):
        hooks["shared"][section] = elf.size(section)
    elif section not in hooks["regions"]:
        data = hooks["regions"][section] = elf.data(section)
        for inner in elf.relocations(section):  # Such as a table of strings.
            (value,) = struct.unpack_from("<q", data, inner.offset)
            _point(
                elf, hooks, section, inner.offset, inner.symbol.section, inner.symbol.value + value
            )
