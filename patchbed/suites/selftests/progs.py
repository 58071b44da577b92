"""Building test_progs with only some of its tests.

The Makefile takes in whatever lies in prog_tests/ and progs/. So it is run in a copy that lacks
the rest, and is given shorter versions of the few lists that name files.
"""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from patchbed import steps
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed, first_error
from patchbed.suites.selftests import bpf_tools
from patchbed.suites.selftests.builder import SELFTESTS, SelftestBuilder
from patchbed.suites.selftests.needs import FOLDER, Needs, Sources

SOURCES = (
    *bpf_tools.SOURCES,
    *(FOLDER, f"{SELFTESTS}/lib.mk", f"{SELFTESTS}/kselftest.h", "scripts/sign-file.c"),
    *("scripts/ssl-common.h", f"{SELFTESTS}/kselftest_harness.h"),
)

VARIABLES = (
    # The guest has neither LLVM nor libpcap, whatever the host may have.
    *("CHECK_FEAT=", "PCAP_CFLAGS=", "PCAP_LIBS=", "BPF_GCC="),
    # The guest has no debugger either. Without debug info, compiling and uploading are faster.
    "USERCFLAGS=-g0",
    "LLD=lld",  # Off x86 the Makefile would take the host's own linker.
    # libarena's Makefile counts on a clang whose default is at least this. The others name theirs.
    "BPF_TARGET_ENDIAN=--target=bpfel -mcpu=v4",
)
# Where tests look for bpftool, under their own folder.
GUEST_BPFTOOL = "bpftool", "tools/sbin/bpftool"
FAILED_TARGET = re.compile(r"make: \*\*\* \[.*?([\w-]+)\.(test\.o|bpf\.o|l?skel\.h)\] Error")


@steps.cached("selftests")
def build(
    entry: Path, shop: SelftestBuilder, kernel: Build, sources: Sources, needs: Needs
) -> None:
    """Build test_progs, and keep it with the files that its tests open."""
    with shop.building("test_progs", entry) as scratch:
        folder = scratch.root / FOLDER
        wanted = {"prog_tests": needs.tests, "progs": needs.programs}

        def unwanted(name: str) -> bool:
            path = sources.root / name
            pruned = path.parent.parent == sources.folder and path.parent.name in wanted
            return pruned and path.suffix == ".c" and path.stem not in wanted[path.parent.name]

        scratch.copy_in(sources.root, without=unwanted)
        tools = bpf_tools.install(shop, scratch, f"{FOLDER}/tools")
        targets = [f"$(OUTPUT)/{name}" for name in sorted(needs.extras & sources.targets)]
        lists = sources.lists(needs) | {"TRUNNER_EXTRA_FILES": targets}
        unused = (folder / name for name in sources.always_made - needs.extras)
        shop.make(
            scratch,
            FOLDER,
            *("--keep-going", "test_progs", f"VMLINUX_BTF={kernel.vmlinux}", *VARIABLES),
            *(f"--old-file={path}" for path in (*tools, *unused)),
            *(f"{name}={' '.join(items)}" for name, items in lists.items()),
            read=[kernel.vmlinux],
        )
        objects = (f"{name}.bpf.o" for name in needs.loaded)
        # All targets, since one may be a library that was made for another.
        for name in {"test_progs", *objects, *needs.extras, *sources.targets} - {"bpftool"}:
            scratch.copy_out(f"{FOLDER}/{name}", entry / name)
        for name in GUEST_BPFTOOL if "bpftool" in needs.extras else ():
            (entry / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(bpf_tools.bpftool(shop), entry / name)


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
