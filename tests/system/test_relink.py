"""Whatever a build reuses, its kernel is the one that plain make gives after the same edits."""

import dataclasses
import filecmp
import random
import re
import subprocess
import zlib

import pytest
from elftools.elf.elffile import ELFFile

from patchbed.kbuild import elf, selection, symbols
from patchbed.kbuild.builder import Builder
from patchbed.progress import SILENT
from patchbed.workflows.bench import edits, scenarios
from patchbed.workflows.bench.plain import PlainMake
from patchbed.workspace import Workspace

FILES = {edit.file: edit for edit in (edits.BODY, *edits.SERIES[:3])}
OPEN = "fs/open.c"
FOR_MODPOST = re.compile(" __(UNIQUE_ID_modinfo|mod_device_table_)")  # Newer trees strip these.
REUSED = "the BTF is that of the last link"

# Each file gets this at its first edit. The later ones change one word of it.
ADDED = """
/* Added by the test */
static DEFINE_PER_CPU_READ_MOSTLY(u32, edited_counter);

static noinline __used long edited(int number, void *pointer)
{
	volatile struct { short member; } local = { number };

	return local.member + this_cpu_inc_return(edited_counter);
}
"""
SWAPS = {
    "prototype": ("edited(int number", "edited(unsigned int number"),
    "local struct": ("{ short member; }", "{ unsigned short member; }"),
    "per-CPU type": ("(u32, edited_counter)", "(s32, edited_counter)"),
    "per-CPU section": ("READ_MOSTLY(", "SHARED_ALIGNED("),
}
NEW = {
    "new function": "static noinline __used int edited_{}(void) {{ return 0; }}\n",
    "new per-CPU variable": "static DEFINE_PER_CPU(int, edited_{}) __used;\n",
}
# In the kernel's BTF, this function is where the first object that inlines it has it.
INLINE = "\t*(long *)pointer = timespec64_equal(pointer, pointer + {});\n"
HEADERS = "kernel/trace/trace_probe.h", "fs/internal.h"


class Bench:
    """Makes each edit for patchbed and for plain make, and compares their kernels."""

    def __init__(self, root):
        self.kernel = selection.selected(Workspace(root))
        self.builder = Builder(root / "edits.log")
        # Threads would number the types differently in each link.
        pahole = root.parent / "pahole"
        pahole.write_text(
            '#!/bin/sh\nfor w; do shift; case $w in -j*) ;; *) set -- "$@" "$w";; esac; done\n'
            'exec pahole "$@"\n'
        )
        pahole.chmod(0o755)
        self.plain = PlainMake(root.parent / "linux", self.kernel, (f"PAHOLE={pahole}",))
        self.plain.catch_up()
        # No cache has these. The object tree then holds a link of ours, and has seen an edit.
        for _ in range(2):
            self.edit(OPEN, "body")

    def edit(self, file, kind):
        """Return whether the BTF was reused."""
        tree = self.kernel.tree
        text = edited(file, tree.repo.read(tree.id, file), kind)
        with tree.repo.locked(SILENT):
            tree = dataclasses.replace(tree, id=tree.repo.with_file(tree.id, file, text))
        (self.plain.linux / file).write_text(text)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(self.plain.command(), env=self.plain.environment, **pipes) as make:
            self.kernel = self.builder.build(self.kernel.target, tree)
            output = make.communicate(timeout=1800)[0]
        assert make.returncode == 0, output

        theirs = self.plain.objects
        assert sections(self.kernel.vmlinux) == sections(theirs / "vmlinux"), (file, kind)
        assert filecmp.cmp(self.kernel.path / "System.map", theirs / "System.map", shallow=False)
        differing = self.symbols(self.kernel.vmlinux) ^ self.symbols(theirs / "vmlinux")
        assert [row for row in differing if not FOR_MODPOST.search(row)] == [], (file, kind)
        reused = REUSED in self.builder.log.read_text()
        print(f"{kind} in {file}: {'BTF reused' if reused else 'BTF made anew'}")
        return reused

    def symbols(self, vmlinux):
        command = self.kernel.toolchain.binutil("nm"), "-S", vmlinux
        return {*subprocess.check_output(command, text=True).splitlines()}


def edited(file, text, kind):
    number = random.SystemRandom().randrange(1 << 30)
    if kind == "header":
        return f"/* {number} */\n{text}"
    if kind == "body":
        return FILES[file].applied_to(text)
    if "edited_counter" not in text:
        return f"{text}{ADDED}/* {number} */\n"
    if kind == "inline":
        return text.replace(
            "\treturn local.member", f"{INLINE.format(number)}\treturn local.member"
        )
    if kind in NEW:
        return text + NEW[kind].format(number)
    one, other = SWAPS[kind]
    head, mark, added = text.rpartition(ADDED.splitlines()[1])
    swapped = added.replace(one, other) if one in added else added.replace(other, one)
    return head + mark + swapped


def sections(vmlinux):
    """What is loaded, which has kallsyms and BTF in it, and the DWARF. Without the build ID."""
    build_id = bytes.fromhex(elf.build_id(vmlinux.open("rb")))
    with vmlinux.open("rb") as file:
        found = {
            one.name: (one["sh_addr"], zlib.crc32(one.data().replace(build_id, b"")))
            for one in ELFFile(file).iter_sections()
            if one["sh_flags"] & elf.SHF_ALLOC or one.name in (".debug_info", ".debug_line")
        }
    assert {".text", ".rodata", ".BTF", ".debug_info"} <= found.keys()
    return found


@pytest.fixture(scope="module")
def bench(user):
    return Bench(user.root)


@pytest.mark.long
def test_a_body_keeps_the_btf_and_its_kernel_keeps_its_lines_after_later_edits(bench):
    assert bench.edit(OPEN, "body")
    assert "checksyscalls" not in bench.builder.log.read_text()  # make has skipped that, too.
    earlier = bench.kernel
    assert not bench.edit(OPEN, "new function")
    assert not bench.edit(OPEN, "per-CPU type")
    assert not bench.edit(OPEN, "inline")

    line = int(re.search(r"fs/open\.c:(\d+)", symbols.annotate("vfs_open+0x1/0x9", earlier))[1])
    source = earlier.tree.repo.read(earlier.tree.id, OPEN).splitlines()
    assert source[line - 2].startswith("int vfs_open(")
    gdb = "gdb", "-batch", "-nx", "-ex", "info line vfs_open", "-ex", "ptype struct file"
    said = subprocess.check_output([*gdb, earlier.vmlinux], text=True, timeout=300)
    assert (f"Line {line} of" in said, "f_mode;" in said) == (True, True), said


@pytest.mark.long
def test_twenty_edits(bench):
    dice = random.Random(18)
    kinds = [*SWAPS, *NEW, "inline", "prototype", *["body"] * 7, "header", "header"]
    dice.shuffle(kinds)
    files, headers = list(FILES)[:3], iter(HEADERS)
    for file in files:
        bench.edit(file, "new function")

    file, reused = files[0], {}
    for kind in kinds:
        file = file if dice.random() < 0.6 else dice.choice(files)
        reused.setdefault(kind, []).append(
            bench.edit(next(headers) if kind == "header" else file, kind)
        )

    assert len(files) + len(kinds) == 20
    assert all(reused["body"])
    assert not any(reused["prototype"] + reused["local struct"] + reused["new per-CPU variable"])


def test_an_edited_module_reaches_a_restored_guest_unless_its_boot_has_loaded_it(user):
    tree = selection.selected(Workspace(user.root)).tree
    before = tree.repo.read(tree.id, edits.MODULE.file)
    (folder := user.root / "patches/mine").mkdir()
    build = "build", "--series", "output-sample,mine", *scenarios.MODULE_OPTIONS
    test = f"modprobe kobject-example; {scenarios.MODULE_TEST}"

    def edited_to(number, **settings):
        after = edits.MODULE.applied_to(before, f"foo = {number};")
        (folder / "1.patch").write_text(edits.unified(edits.MODULE.file, before, after))
        outcome = user.invoke(*build, "run", test, timeout=1800, **settings)
        return int(outcome.stdout), "booting" in outcome.stderr

    # Cached kernels may come from two links, and would then share no snapshot.
    one, two = random.SystemRandom().sample(range(1 << 30), 2)
    assert [edited_to(one), edited_to(two)] == [(one, True), (two, False)]
    at_boot = {"append": "modules_load=kobject-example"}
    assert [edited_to(one, **at_boot), edited_to(two, **at_boot)] == [(one, True), (two, True)]
