"""From a script to a plan and to running hooks, with real clang and a kernel of a few lines."""

import os
import random
import struct
import subprocess

import pytest

from patchbed.errors import BadInput, CheckFailed
from patchbed.kbuild.kernel import Build
from patchbed.source.tree import Tree
from patchbed.suites.script import source
from patchbed.suites.script.convert import convert
from patchbed.suites.script.elf import Elf
from patchbed.suites.script.functions import TRACE_EVENT, Functions
from patchbed.toolchain import llvm_suffix
from pbguest.tracefs import CONVENTIONS
from pbguest.ubpf import machine
from pbguest.ubpf.hooks import HookFault, Hooks
from pbguest.ubpf.memory import Memory

KERNEL = """
typedef int clockid_t;
typedef unsigned short umode_t;
struct pair { long a, b; };
long vfs_write(void *file, const short delta, umode_t mode, unsigned long count) { return 0; }
long by_value(clockid_t first, struct pair both, int last) { return 0; }
"""
SYMBOLS = ["vfs_write", "by_value", "in_assembly", *(f"filler_{n}" for n in range(20))]
SYSCALLS = "tick", "unimplemented"
TICK = b"""
    field:int common_pid; offset:4; size:4; signed:1;
    field:int __syscall_nr; offset:8; size:4; signed:1;
    field:const clockid_t clock; offset:16; size:8; signed:0;
    field:const char * name; offset:24; size:8; signed:0;
    field:umode_t mode; offset:32; size:8; signed:0;
    field:long offset; offset:40; size:8; signed:0;
"""
HELPERS = "print('static long (* const bpf_ktime_get_ns)(void) = (void *) 5;')"
HEAD = """#define SEC(name) __attribute__((section(name), used))
static int (*const compare)(const void *, const void *, int) = (void *)1;
static void (*const copy)(void *, const void *, int) = (void *)2;
static int (*const order)(const char *, const char *) = (void *)3;
static int (*const print)(const char *, ...) = (void *)4;
static int (*const lookup)(void *, void *, void *) = (void *)5;
static int (*const set_period)(const char *, u64) = (void *)8;
"""
END = 'SEC("UBPF;perf_record_end") int end(int samples)'


def on(section):
    return f'SEC("{section}") int program(void *ctx) {{ return 1; }}'


def clang(*arguments, text):
    command = [f"clang{llvm_suffix()}", "-c", "-x", "c", "-", "-o", "-", *arguments]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def read_in_guest(path):
    if path != TRACE_EVENT.format("tick"):
        raise CheckFailed(f"no {path}")
    return TICK


TREE = Tree(repo=None, id="", origin="", base="6.12")


class Scripts:
    def __init__(self, folder, arch="x86_64"):
        self.file = folder / "script.c"
        self.kernel = Build(folder / "kernel", "6.12.300", "", arch, TREE, config=None)
        self.functions = Functions(self.kernel, read_in_guest)

    def compile(self, text):
        self.file.with_name("head.h").write_text(HEAD)
        self.file.write_text(f'#include "head.h"\n{text}')
        return source.read(self.file, self.kernel)

    def plan(self, text):
        return convert(self.file.name, self.compile(text), self.functions)

    def run_end(self, text, samples=0, set_period=None):
        """What the end hook prints."""
        printed = bytearray()
        hooks = Hooks(self.plan(text)["hooks"], {}, output=printed.extend, set_period=set_period)
        hooks.run("perf_record_end", samples)
        return printed.decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    (folder / "kernel/bpf").mkdir(parents=True)
    (folder / "kernel/bpf/bpf.h").write_text("enum { BPF_FUNC_ktime_get_ns = 5 };")
    (folder / "kernel/bpf/bpf_doc.py").write_text(HELPERS)
    (folder / "kernel/vmlinux").write_bytes(clang("--target=bpf", "-g", "-O2", text=KERNEL))
    wrappers = [each.syscall_prefix + name for each in CONVENTIONS.values() for name in SYSCALLS]
    (folder / "kernel/System.map").write_text("".join(f"0 T {s}\n" for s in SYMBOLS + wrappers))
    return folder


@pytest.fixture
def scripts(folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return Scripts(folder)


@pytest.mark.parametrize(
    ("section", "name", "function", "returns"),
    [
        ("in=vfs_write", "in", "vfs_write", False),
        ("out=vfs_write%return", "out", "vfs_write", True),
        (" spaced = in_assembly ", "spaced", "in_assembly", False),
        ("tick=sys_tick", "tick", "__x64_sys_tick", False),
        ("kretprobe/vfs_write", "program", "vfs_write", True),
    ],
)
def test_a_section_names_its_probe(scripts, section, name, function, returns):
    assert scripts.plan(on(section))["probes"] == [
        {"name": name, "program": "program", "function": function, "returns": returns, "fetch": {}}
    ]


@pytest.mark.parametrize("arch", ["x86_64", "arm64"])
@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("vfs_write count delta mode", [0x8080_8080_8080_8083, -0x7F7F, 0x8082]),
        ("sys_tick mode clock offset", [0x8082, -0x7F7F_7F80, 0x8080_8080_8080_8083]),
    ],
)
def test_arguments_arrive_in_the_order_named_and_cut_to_their_types(scripts, arch, place, expected):
    scripts = Scripts(scripts.file.parent, arch)
    plan = scripts.plan(f"""SEC("it={place}") int it(void *ctx, long err, u64 a, u64 b, u64 c)
        {{ ((void (*)(long, u64, u64, u64))99)(err, a, b, c); return 0; }}""")
    memory, convention, got = Memory(), scripts.functions.convention, []

    def pt_regs(offsets, values):
        registers = bytearray(200)
        for offset, value in zip(offsets, values, strict=False):
            struct.pack_into("<Q", registers, offset, value)
        return memory.map("pt_regs", registers, writable=False)

    def probe_read(to, size, address, *_):
        memory.write(to, memory.read(address, size))
        return 0

    values = range(0x8080_8080_8080_8080, 0x8080_8080_8080_8086)
    if place.startswith("sys_"):
        values = [pt_regs(convention.syscall, values)]
    helpers = {113: probe_read, 99: lambda *registers: got.extend(registers[:4]) or 0}
    code = Elf(plan["elf"]).data(f"it={place}")
    machine.run(code, [pt_regs(convention.function, values)], memory=memory, helpers=helpers)

    assert got == [0, *(value % 2**64 for value in expected)]


def test_maps_are_taken_out_of_libbpfs_sight(scripts):
    plan = scripts.plan("""
        struct { u32 def[5]; } flagged SEC("maps") = {{1, 4, 8, 10, 1}};
        static struct { u32 def[4]; u64 attr[16]; } counter SEC("maps") = {{4, 4, 4, 2}, {7}};
        SEC("it=vfs_write count") long it(void *ctx) { return lookup(&counter, 0, 0); }""")

    flagged, counter = sorted(plan["maps"], key=lambda spec: spec["type"])
    assert [*flagged.values()] == ["flagged", 1, 4, 8, 10, 1, b"", []]
    assert counter["attr"] == b"\7".ljust(128, b"\0")
    assert [plan["elf"][offset] for offset in counter["uses"]] == [0x18]  # a 64-bit load
    assert "maps" not in Elf(plan["elf"])


def test_an_edit_to_a_header_that_keeps_its_size_and_time_is_compiled(scripts):
    header, text = (
        scripts.file.with_name("word.h"),
        f'#include "word.h"\n{END} {{ return print(W); }}',
    )
    printed = []
    for word in "one", "two":
        header.write_text(f'#define W "{word}"')
        os.utime(header, (0, 0))
        printed.append(scripts.run_end(text))

    assert printed == ["one", "two"]


def test_the_prelude_has_the_kernels_version(scripts):
    text = f'#include <uapi/linux/bpf.h>\n{END} {{ return print("%x", LINUX_VERSION_CODE); }}'

    assert scripts.run_end(text) == "60cff"


def test_hooks_have_local_calls_constants_and_helpers(scripts):
    periods = []
    text = f"""
        static const char *const names[] = {{"zero", "one", "two"}};
        static __attribute__((noinline)) int fib(int n)
        {{ return n < 2 ? n : fib(n-1) + fib(n-2); }}
        {END} {{
            char word[4];
            copy(word, names[samples], 4);
            print("%s %d ", word, fib(5 * samples));
            print("%d %d %d ", compare(word, "twa", 2), order(word, "twa"), order("a", word));
            return print("%d %d", set_period("it", 9), set_period("it", 0));
        }}"""

    printed = scripts.run_end(text, 2, lambda *change: periods.append(change) or 0)

    assert (printed, periods) == ("two 55 0 1 -1 0 -22", [("it", 9)])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("return *(volatile int *)(long)n;", "read at 0x0, where nothing is mapped"),
        ('*(volatile char *)&"text"[n] = 1;', "read-only"),
        ("while (*(volatile int *)&n == 0);", "still running after 1,000,000 steps"),
        ('return print("%n", &n);', "printf may not write to memory"),
        ("return lookup(&n, &n, &n);", "is not a map"),
    ],
)
def test_a_fault_names_its_instruction_and_source_line(scripts, statement, cause):
    text = f"""static __attribute__((noinline)) int inner(int n) {{
        {statement}
        return n;\n}}
        {END} {{ return inner(samples); }}"""

    with pytest.raises(
        HookFault, match=r"^perf_record_end .* instruction \d+ of \.text: "
    ) as fault:
        scripts.run_end(text)

    what, where = str(fault.value).splitlines()
    assert cause in what
    assert where == f"script.c:3: {statement}"


BAD_SCRIPTS = {
    "script.c:2:9: error: expected expression": "int x = ;",
    "'stdio.h' file not found": "#include <stdio.h>",
    "unknown helper 'bpf_ktime_get_nz'.*bpf_ktime_get_ns": "int f() { return bpf_ktime_get_nz(); }",
    "ubpf_printf needs #include <patchbed.h>": 'int f() { return ubpf_printf(""); }',
    "unknown helper 'ubpf_print'.*ubpf_printf": f"int ubpf_print(); {END} {{return ubpf_print();}}",
    "unknown helper 9.*8 ubpf_set_period": f"{END} {{ return ((int (*)(void))9)(); }}",
    "unknown kernel function 'vfs_wrte'. Nearest: vfs_write": on("it=vfs_wrte"),
    "unknown kernel function 'sys_tik'. Nearest: sys_tick": on("ksyscall/tik"),
    "unknown kernel function 'vfs_rite'. Nearest: vfs_write": on("fentry/vfs_rite"),
    "vfs_write: unknown argument 'cont'.*count": on("it=vfs_write cont"),
    "sys_tick: unknown argument 'clok'.*clock": on("it=sys_tick clok"),
    "unknown hook 'perf_record_ende'.*perf_record_end": on("UBPF;perf_record_ende"),
    "sys_unimplemented has no trace event": on("it=sys_unimplemented fd"),
    "BTF does not describe in_assembly": on("it=in_assembly fd"),
    "by_value does not get last in a register": on("it=by_value first last"),
    "gone by the time it returns": on("it=vfs_write%return count"),
    "at most 3 arguments": on("it=vfs_write file delta mode count"),
    "is not name=function": on("it=vfs_write%retrun"),
    "two events are named program": on("program=vfs_write").replace("program(", "other(")
    + on("kprobe/by_value"),
    "must have one function, not 2": f"{END} {{ return 0; }} {on('UBPF;perf_record_end')}",
    "it has no program": "int alone(void) { return 0; }",
    "the map tiny is smaller": 'int SEC("maps") tiny = 1;',
    "the counter map hash is no BPF_MAP_TYPE_PERF_EVENT_ARRAY": 'int SEC("maps") hash[40] = {1};',
}


@pytest.mark.parametrize("message", BAD_SCRIPTS)
def test_a_bad_script_is_refused_with_its_cause(scripts, message):
    with pytest.raises(BadInput, match=message):
        scripts.plan(BAD_SCRIPTS[message])


@pytest.mark.parametrize("target", ["bpfeb", "x86_64-linux-gnu"])
def test_a_foreign_object_is_refused(scripts, target):
    with pytest.raises(BadInput, match=r"it\.o: it is no little-endian BPF object"):
        convert("it.o", clang(f"--target={target}", text="int x;"), scripts.functions)


@pytest.fixture
def whole(scripts):
    return scripts.compile(f"""u32 SEC("maps") map[4] = {{1, 4, 4, 1}}; int shared;
        {on("it=vfs_write count")} {END} {{ return print("%d", lookup(map, &shared, 0)); }}""")


def test_a_truncated_object_is_refused(scripts, whole):
    for size in [*range(0, len(whole), 61), len(whole) - 1]:
        with pytest.raises(BadInput, match=r"truncated|a whole BPF object"):
            convert("it.o", whole[:size], scripts.functions)


def test_a_damaged_object_is_converted_or_refused(scripts, whole):
    rng, refused = random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(whole)
        for _ in range(8):
            damaged[rng.randrange(len(whole))] = rng.randrange(256)
        try:
            convert("it.o", bytes(damaged), scripts.functions)
        except BadInput:
            refused += 1

    assert 0 < refused < 200


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "record needs --script"),
        ("--script absent.c", "there is no file absent.c"),
        ("--script tasks.py --task-counters", "--task-counters needs --cmd"),
        ("--script tasks.py --event cycle", "unknown event 'cycle'"),
        ("--script tasks.py --interval 0.5", "--interval must be a whole number"),
        ("--script tasks.py --save absent/file", "cannot save to absent/file"),
        ("--script tasks.py --save kernel-config", "cannot save to kernel-config"),
    ],
)
def test_bad_flags_are_refused_before_a_guest_boots(box, flags, message):
    assert message in box.refuses("record", *flags.split())
