"""A tree's libbpf, bpftool and resolve_btfids. Kernels with the same sources share them."""

from pathlib import Path

from patchbed import steps
from patchbed.gate import Directory
from patchbed.suites.selftests.builder import SHARED, SelftestBuilder

SOURCES = (*SHARED, "tools/bpf", "scripts/bpf_doc.py", "kernel/bpf/disasm.c", "kernel/bpf/disasm.h")

# Where the selftests' Makefile would make them, under its folder tools/.
LIBBPF = "build/libbpf/libbpf.a"  # for the guest, and the other two for the host
RESOLVE_BTFIDS = "build/resolve_btfids/resolve_btfids"
BPFTOOL = "sbin/bpftool"


def install(shop: SelftestBuilder, scratch: Directory, folder: str) -> list[Path]:
    """Put the tools that test_progs needs into a folder. Return what make need not make again."""
    source = shop.export(SOURCES)
    for entry in (_for_host(shop, source), _libbpf(shop, source)):
        scratch.copy_in(entry, folder)
    return [scratch.root / folder / name for name in (LIBBPF, RESOLVE_BTFIDS, BPFTOOL)]


def bpftool(shop: SelftestBuilder) -> Path:
    """Build bpftool for the guest, without the features that need LLVM or libbfd."""
    return _for_guest(shop, shop.export(SOURCES)) / "bpftool"


@steps.cached("selftests")
def _for_guest(entry: Path, shop: SelftestBuilder, source: Path) -> None:
    with shop.building("bpftool", entry) as scratch:
        output = _fill(scratch, source)
        shop.make(scratch, "tools/bpf/bpftool", f"OUTPUT={output}/", "check_feat=0")
        scratch.copy_out("output/bpftool", entry / "bpftool")


@steps.cached("selftests")
def _for_host(entry: Path, shop: SelftestBuilder, source: Path) -> None:
    with shop.building("bpftool for the host", entry) as scratch:
        output = _fill(scratch, source)
        # The bootstrap version writes skeletons and headers, and nothing more is needed.
        quickly = f"OUTPUT={output}/", "check_feat=0", "EXTRA_CFLAGS=-O0", "HOST_EXTRACFLAGS=-O0"
        shop.make_for_host(scratch, "tools/bpf/bpftool", "bootstrap", *quickly)
        libbpf = output / "bootstrap/libbpf/libbpf.a"
        same_libbpf = f"OUTPUT={output}/", f"BPFOBJ={libbpf}", f"--old-file={libbpf}"
        shop.make_for_host(scratch, "tools/bpf/resolve_btfids", *same_libbpf)
        scratch.copy_out("output/bootstrap/bpftool", entry / BPFTOOL)
        scratch.copy_out("output/resolve_btfids", entry / RESOLVE_BTFIDS)


@steps.cached("selftests")
def _libbpf(entry: Path, shop: SelftestBuilder, source: Path) -> None:
    """Build it with -O2, unlike upstream: it parses the kernel's BTF for each subtest."""
    with shop.building("libbpf", entry) as scratch:
        output = _fill(scratch, source)
        goals = str(output / "libbpf.a"), "install_headers"
        places = f"OUTPUT={output}/", f"prefix={output}"
        shop.make(scratch, "tools/lib/bpf", *goals, *places, "EXTRA_CFLAGS=-O2")
        scratch.copy_out("output/libbpf.a", entry / LIBBPF)
        scratch.copy_out("output/include", entry / "include")


def _fill(scratch: Directory, source: Path) -> Path:
    """Copy the sources in, and return the directory for make's output."""
    scratch.copy_in(source)
    scratch.mkdir("output")
    return scratch.root / "output"
