"""What the host has worked out about a script, and hands to the guest as JSON."""

from typing import TypedDict

# A hook is in the section "UBPF;NAME".
START, INTERVAL, END = HOOKS = "perf_record_start", "perf_record_interval", "perf_record_end"

# By number, from 1. The first seven are as Wang Nan posted them.
HELPERS = (
    "memcmp",
    "memcpy",
    "strcmp",
    "printf",
    "map_lookup_elem",
    "map_update_elem",
    "map_get_next_key",
    "set_period",
)
CODE = "code"  # the region that holds the hooks' instructions


class Refused(Exception):
    """This guest cannot do what the plan asks."""


class Map(TypedDict):
    """From a `maps` section, which libbpf does not read."""

    name: str
    type: int
    key_size: int
    value_size: int
    max_entries: int
    flags: int
    attr: bytes  # for a counter map, its perf_event_attr
    uses: list[int]  # where in the object's file an instruction loads it


class Probe(TypedDict):
    name: str
    program: str
    function: str
    returns: bool
    fetch: dict[str, str]  # tracefs fetch arguments, by name


class Pointer(TypedDict):
    """A place in a region that must hold the address of something in a region, or of a map."""

    region: str
    offset: int
    target: str
    addend: int


class Hooks(TypedDict):
    entries: dict[str, int]  # by hook, the first instruction
    programs: list[str]  # their functions, which the kernel must not get
    regions: dict[str, bytes]  # the code, and read-only data
    shared: dict[str, int]  # the sizes of sections of globals, which the kernel has too
    maps: list[str]
    pointers: list[Pointer]
    sections: list[tuple[int, str]]  # from which instruction on, which section of the object
    lines: list[tuple[int, str]]  # from which instruction on, which source line


class Plan(TypedDict):
    elf: bytes
    maps: list[Map]
    probes: list[Probe]
    samplers: list[str]  # programs for the sampled event
    others: list[str]  # programs that libbpf knows how to attach
    prints: bool  # whether a program calls bpf_trace_printk() or bpf_trace_vprintk()
    hooks: Hooks


class Options(TypedDict):
    command: str
    all_cpus: bool
    task_counters: bool
    event: str
    interval_ms: int
    emulated_pmu: bool
