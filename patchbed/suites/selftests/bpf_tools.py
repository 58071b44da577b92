"""A tree's libbpf, bpftool and resolve_btfids. Kernels with the same sources share them."""

import shutil
from pathlib import Path

from patchbed.suites.selftests import treefiles
from patchbed.suites.selftests.builder import SHARED, SelftestBuilder

SOURCES = (*SHARED, "tools/bpf", "scripts/bpf_doc.py", "kernel/bpf/disasm.c", "kernel/bpf/disasm.h")

# Where the selftests' Makefile would make them, under its folder tools/.
LIBBPF = "build/libbpf/libbpf.a"  # for the guest, and the other two for the host
RESOLVE_BTFIDS = "build/resolve_btfids/resolve_btfids"
BPFTOOL = "sbin/bpftool"


def install(shop: SelftestBuilder, folder: Path) -> list[Path]:
    """Put there what it takes to build test_progs. Return what make need not make again."""
    for entry in (_for_host(shop), _libbpf(shop)):
        shutil.copytree(entry, folder, dirs_exist_ok=True)
    return [folder / name for name in (LIBBPF, RESOLVE_BTFIDS, BPFTOOL)]


def bpftool(shop: SelftestBuilder) -> Path:
    """For the guest, without the features that need LLVM or libbfd."""
    source = shop.export(SOURCES)

    def make(scratch: Path, entry: Path) -> None:
        treefiles.copy(source, scratch)
        (output := scratch / "output").mkdir()
        shop.make(scratch, "tools/bpf/bpftool", f"OUTPUT={output}/", "check_feat=0")
        treefiles.keep(scratch, output / "bpftool", entry / "bpftool")

    return shop.made("bpftool", ("bpftool", source.name), make) / "bpftool"


def _for_host(shop: SelftestBuilder) -> Path:
    source = shop.export(SOURCES)

    def make(scratch: Path, entry: Path) -> None:
        treefiles.copy(source, scratch)
        (output := scratch / "output").mkdir()
        # The bootstrap version writes skeletons and headers, and nothing more is needed.
        quickly = f"OUTPUT={output}/", "check_feat=0", "EXTRA_CFLAGS=-O0", "HOST_EXTRACFLAGS=-O0"
        shop.make_for_host(scratch, "tools/bpf/bpftool", "bootstrap", *quickly)
        libbpf = output / "bootstrap/libbpf/libbpf.a"
        same_libbpf = f"OUTPUT={output}/", f"BPFOBJ={libbpf}", f"--old-file={libbpf}"
        shop.make_for_host(scratch, "tools/bpf/resolve_btfids", *same_libbpf)
        treefiles.keep(scratch, output / "bootstrap/bpftool", entry / BPFTOOL)
        treefiles.keep(scratch, output / "resolve_btfids", entry / RESOLVE_BTFIDS)

    return shop.made("bpftool for the host", ("host", source.name), make)


def _libbpf(shop: SelftestBuilder) -> Path:
    """With -O2, unlike upstream: it parses the kernel's BTF for each subtest."""
    source = shop.export(SOURCES)

    def make(scratch: Path, entry: Path) -> None:
        treefiles.copy(source, scratch)
        (output := scratch / "output").mkdir()
        goals = str(output / "libbpf.a"), "install_headers"
        places = f"OUTPUT={output}/", f"prefix={output}"
        shop.make(scratch, "tools/lib/bpf", *goals, *places, "EXTRA_CFLAGS=-O2")
        treefiles.keep(scratch, output / "libbpf.a", entry / LIBBPF)
        treefiles.keep(scratch, output / "include", entry / "include")

    return shop.made("libbpf", ("libbpf", source.name), make)
