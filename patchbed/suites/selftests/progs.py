"""Building test_progs with only some of its tests.

The Makefile takes in whatever lies in prog_tests/ and progs/. So it is run in a copy that lacks
the rest, and is given shorter versions of the few lists that name files.
"""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from patchbed import sandbox
from patchbed.build.make import BuildFailed, first_error
from patchbed.suites.selftests import treefiles
from patchbed.suites.selftests.builder import SELFTESTS, SHARED, SelftestBuilder
from patchbed.suites.selftests.needs import FOLDER, Needs, Sources
from patchbed.toolchain import llvm_suffix

TOOL_SOURCES = (
    *SHARED,
    *("tools/bpf", "scripts/bpf_doc.py", "kernel/bpf/disasm.c", "kernel/bpf/disasm.h"),
    *(f"{FOLDER}/Makefile", f"{SELFTESTS}/lib.mk"),
)
SOURCES = (
    *TOOL_SOURCES[:-2],
    *(FOLDER, f"{SELFTESTS}/lib.mk", f"{SELFTESTS}/kselftest.h", "scripts/sign-file.c"),
    *("scripts/ssl-common.h", f"{SELFTESTS}/kselftest_harness.h"),
)

# Where the Makefile keeps its tools, under its own folder.
LIBBPF = "tools/build/libbpf/libbpf.a"
HEADERS = "tools/include"
RESOLVE_BTFIDS = "tools/build/resolve_btfids/resolve_btfids"
BPFTOOL = "tools/sbin/bpftool"

VARIABLES = (
    # The guest has neither LLVM nor libpcap, whatever the host may have.
    *("CHECK_FEAT=", "PCAP_CFLAGS=", "PCAP_LIBS=", "BPF_GCC="),
    # The guest has no debugger either. Without debug info, compiling and uploading are faster.
    "USERCFLAGS=-g0",
)
FAILED_TARGET = re.compile(r"make: \*\*\* \[.*?([\w-]+)\.(test\.o|bpf\.o|l?skel\.h)\] Error")


def build(shop: SelftestBuilder, sources: Sources, needs: Needs) -> Path:
    """A folder with test_progs and the files that its tests open."""

    def make(scratch: Path, entry: Path) -> None:
        tools, folder = _tools(shop), scratch / FOLDER
        wanted = {"prog_tests": needs.tests, "progs": needs.programs}

        def unwanted(path: Path) -> bool:
            pruned = path.parent.parent == sources.folder and path.parent.name in wanted
            return pruned and path.suffix == ".c" and path.stem not in wanted[path.parent.name]

        treefiles.copy(sources.root, scratch, without=unwanted)
        shutil.copytree(tools, sandbox.inside(scratch, folder / "tools"))
        targets = [f"$(OUTPUT)/{name}" for name in sorted(needs.extras & sources.targets)]
        lists = sources.lists(needs) | {"TRUNNER_EXTRA_FILES": targets}
        shop.make(
            scratch,
            FOLDER,
            *("--keep-going", "test_progs", *_variables(shop)),
            *(f"--old-file={folder / tool}" for tool in (LIBBPF, RESOLVE_BTFIDS, BPFTOOL)),
            *(f"{name}={' '.join(items)}" for name, items in lists.items()),
            read=[shop.kernel.vmlinux],
        )
        objects = (f"{name}.bpf.o" for name in needs.loaded)
        # All targets, since one may be a library that was made for another.
        for name in {"test_progs", *objects, *needs.extras, *sources.targets}:
            treefiles.keep(scratch, folder / (BPFTOOL if name == "bpftool" else name), entry / name)

    key = shop.kernel.path.name, [sorted(names) for names in vars(needs).values()]
    return shop.made("test_progs", key, make)


def culprits(failure: BuildFailed, sources: Sources) -> Iterator[tuple[Needs, str]]:
    """Each test file or program that did not compile, with the compiler's error."""
    start = 0
    for end, line in enumerate(failure.lines):
        if found := FAILED_TARGET.match(line):
            error = failure.for_user(first_error(failure.lines[start:end]))
            if found[2] == "test.o":
                yield Needs(tests=frozenset([found[1]])), error
            else:
                parts = {found[1]} if found[2] == "bpf.o" else sources.parts(found[1])
                yield Needs(programs=frozenset(parts)), error
            start = end + 1


def _tools(shop: SelftestBuilder) -> Path:
    """libbpf, bpftool and resolve_btfids. Kernels with the same sources for them share these."""
    source = shop.export(TOOL_SOURCES)

    def make(scratch: Path, entry: Path) -> None:
        treefiles.copy(source, scratch)
        folder, output = scratch / FOLDER, scratch / "bpftool"
        output.mkdir()
        _libbpf(shop, scratch)
        goal = str(folder / RESOLVE_BTFIDS), f"--old-file={folder / LIBBPF}"
        shop.make(scratch, FOLDER, *goal, *_variables(shop), read=[shop.kernel.vmlinux])
        # The bootstrap version writes skeletons and headers, and nothing more is needed.
        quickly = "check_feat=0", "EXTRA_CFLAGS=-O0"
        shop.make(scratch, "tools/bpf/bpftool", "bootstrap", f"OUTPUT={output}/", *quickly)
        made = {name: folder / name for name in (LIBBPF, HEADERS, RESOLVE_BTFIDS)}
        for name, path in (made | {BPFTOOL: output / "bootstrap/bpftool"}).items():
            treefiles.keep(scratch, path, entry / Path(name).relative_to("tools"))

    return shop.made("libbpf and bpftool", source.name, make)


def _libbpf(shop: SelftestBuilder, scratch: Path) -> None:
    """Build libbpf with -O2, unlike upstream: it parses the kernel's BTF for each subtest."""
    archive = sandbox.inside(scratch, scratch / FOLDER / LIBBPF)
    archive.parent.mkdir(parents=True, exist_ok=True)
    prefix = (scratch / FOLDER / HEADERS).parent
    places = f"OUTPUT={archive.parent}/", f"prefix={prefix}"
    goals = str(archive), "install_headers"
    shop.make(scratch, "tools/lib/bpf", *goals, *places, "CC=ccache gcc", "EXTRA_CFLAGS=-O2")


def _variables(shop: SelftestBuilder) -> list[str]:
    compilers = "CC=ccache gcc", f"CLANG=ccache clang{llvm_suffix()}"
    return [*compilers, f"VMLINUX_BTF={shop.kernel.vmlinux}", *VARIABLES]
