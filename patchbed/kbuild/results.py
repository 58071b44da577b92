"""Copying a finished kernel out of its object tree, into its cache entry."""

import fnmatch
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from patchbed import gate
from patchbed.errors import BadInput
from patchbed.kbuild import elf
from patchbed.kbuild.configure import NOTES
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed

RELEASE = re.compile(r"\w[!-.0-~]*", re.ASCII)  # printable, with no space or slash
RELEASE_FILE = "include/config/kernel.release"
# What BPF programs are compiled against, kept with the kernel so that the two always match.
BPF_INPUTS = ("tools/lib/bpf/bpf_*.h", "scripts/bpf_doc.py", "include/uapi/linux/bpf.h")


def collect(kbuild: Kbuild, entry: Path, profiled: Sequence[str]) -> None:
    made, source = kbuild.files, gate.Directory(kbuild.source)
    results = kbuild.toolchain.arch.image_in_tree, "System.map", RELEASE_FILE
    if absent := [name for name in ("vmlinux", *results) if not made.stat(name)]:
        raise BuildFailed("kernel", [f"error: make succeeded, but made no {absent[0]}"], kbuild.log)
    if not RELEASE.fullmatch(release := made.text(RELEASE_FILE).strip()):
        raise BadInput(f"the kernel's release, {release[:80]!r}, cannot be the name of a directory")
    for name in (*results, NOTES):
        made.copy_out(name, entry / Path(name).name)
    if not kbuild.trust.sandboxed:  # It is large, and a linker never writes to its old output.
        with suppress(OSError):
            (entry / "vmlinux").hardlink_to(kbuild.objects / "vmlinux")
    if not (entry / "vmlinux").exists():
        made.copy_out("vmlinux", entry / "vmlinux")
    # Not as .config, which would make virtme-run take the directory for an object tree.
    made.copy_out(".config", entry / "config")
    (entry / "bpf").mkdir()
    for directory, pattern in map(os.path.split, BPF_INPUTS):
        for name in fnmatch.filter(source.names(directory), pattern):
            source.copy_out(f"{directory}/{name}", entry / "bpf" / name)
    for notes in (Path(name).with_suffix(".gcno") for name in profiled):
        made.copy_out(notes, entry / "gcov" / notes)
    if _has_modules(kbuild):
        _install_modules(kbuild, entry / "root")
    (entry / "build-id").write_text(elf.build_id((entry / "vmlinux").open("rb")))


def _has_modules(kbuild: Kbuild) -> bool:
    """A Makefile can list a module with no option for it, as `obj-m += hello.o` does."""
    config = kbuild.config()
    listed = config.get("MODULES") == "y" and bool(kbuild.files.text("modules.order").strip())
    return listed or "m" in config.values()


def _install_modules(kbuild: Kbuild, root: Path) -> None:
    made = kbuild.files
    made.remove("installed")
    kbuild.make(f"INSTALL_MOD_PATH={kbuild.objects / 'installed'}", "modules_install")
    for name in filter(made.is_file, made.walk("installed")):  # Its links lead back to the tree.
        made.copy_out(name, root / Path(name).relative_to("installed"))
