"""From a BPF object to a plan, with an object that today's libbpf will load."""

import dataclasses
import re
import struct

from elftools.common.exceptions import ELFError

from patchbed.errors import BadInput
from patchbed.suites.script import hooks, probes
from patchbed.suites.script.btf_ext import BtfExt
from patchbed.suites.script.elf import Elf
from patchbed.suites.script.functions import Functions
from pbguest.record.plan import Map, Plan

DEFINITION = struct.Struct("<4I")  # type, key_size, value_size, max_entries
SMALLEST_ATTR = 64
PERF_EVENT_ARRAY = 4
PRINT_CALLS = {(0x85, 0, 0, 6), (0x85, 0, 0, 177)}  # bpf_trace_printk, bpf_trace_vprintk
NAMES_A_FUNCTION = re.compile(r"(?:fentry|fexit|fmod_ret)(?:\.s)?/(\w+)|k(?:ret)?syscall/(\w+)")


def convert(name: str, content: bytes, functions: Functions) -> Plan:
    try:
        return _convert(Elf(content), functions)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    except (ELFError, struct.error, LookupError, ValueError, OverflowError) as error:
        raise BadInput(f"{name} is neither a .c file nor a whole BPF object: {error}") from None


def _convert(elf: Elf, functions: Functions) -> Plan:
    plan = Plan(
        elf=b"",
        maps=_maps(elf),
        probes=[],
        samplers=[],
        others=[],
        prints=False,
        hooks=hooks.link(elf),
    )
    debug = BtfExt(elf)
    for section in elf.code_sections():
        prologue = b""
        if not section.startswith(hooks.PREFIX):
            plan["prints"] |= bool(PRINT_CALLS & {*struct.iter_unpack("<BBhi", elf.data(section))})
            if section != ".text":
                prologue = _sort(elf, section, plan, functions)
        if prologue:
            hooks.only_function(elf, section)
            [function] = elf.defined(section, "FUNC")
            elf.resize(function, function.size + len(prologue))
            debug.shift(section, len(prologue))
        _rewrite(elf, section, prologue, plan["maps"])

    names = [probe["name"] for probe in plan["probes"]] + plan["samplers"]
    if not (names or plan["others"] or plan["hooks"]["entries"]):
        raise BadInput('it has no program. Each needs a section, such as SEC("name=function")')
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadInput(f"two events are named {twice[0]}")

    if debug.data:
        elf.replace(".BTF.ext", bytes(debug.data))
    if "maps" in elf:  # libbpf refuses this name, and passes over one that it does not know.
        elf.rename("maps", "defs")
        if ".BTF" in elf:
            elf.replace(".BTF", elf.data(".BTF").replace(b"\0maps\0", b"\0defs\0"))
    if "license" not in elf and ".default_license" in elf:
        elf.rename(".default_license", "license")
    plan["elf"] = bytes(elf.image)
    return plan


def _sort(elf: Elf, section: str, plan: Plan, functions: Functions) -> bytes:
    """Enter a section's programs in the plan, and return the prologue that they need."""
    prologue = b""
    for program in elf.defined(section, "FUNC"):
        if parsed := probes.parse(section, program.name, functions):
            probe, prologue = parsed
            plan["probes"].append(probe)
        elif section == "perf_event":
            plan["samplers"].append(program.name)
        else:
            if named := NAMES_A_FUNCTION.fullmatch(section):
                functions.find(named[1] or f"sys_{named[2]}")
            plan["others"].append(program.name)
    return prologue


def _maps(elf: Elf) -> list[Map]:
    maps = []
    for symbol in elf.defined("maps", "OBJECT"):
        data = elf.data("maps")[symbol.value :][: symbol.size]
        if len(data) < DEFINITION.size:
            raise BadInput(f"the map {symbol.name} is smaller than a struct bpf_map_def")
        kind, key, value, entries = DEFINITION.unpack_from(data)
        rest = data[DEFINITION.size :]
        attr, flags = (rest, b"") if len(rest) >= SMALLEST_ATTR else (b"", rest[:4])
        if attr and kind != PERF_EVENT_ARRAY:
            raise BadInput(f"the counter map {symbol.name} is no BPF_MAP_TYPE_PERF_EVENT_ARRAY")
        maps.append(
            Map(
                name=symbol.name,
                type=kind,
                key_size=key,
                value_size=value,
                max_entries=entries,
                flags=int.from_bytes(flags, "little"),
                attr=attr,
                uses=[],
            )
        )
    return maps


def _rewrite(elf: Elf, section: str, prologue: bytes, maps: list[Map]) -> None:
    """Put the prologue first, and take over the references to a `maps` section from libbpf."""
    start = elf.replace(section, prologue + elf.data(section)) + len(prologue)
    kept = []
    for relocation in elf.relocations(section):
        if relocation.symbol.section == "maps":
            symbol, _ = elf.target(section, relocation)
            [used] = [spec for spec in maps if spec["name"] == symbol.name]
            used["uses"].append(start + relocation.offset)
        else:
            kept.append(dataclasses.replace(relocation, offset=relocation.offset + len(prologue)))
    elf.set_relocations(section, kept)
