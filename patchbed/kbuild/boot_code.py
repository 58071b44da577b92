"""The code that runs only when x86's bzImage is booted, and that a boot of vmlinux passes by."""

from pathlib import Path

from patchbed import cache
from patchbed.kbuild.kbuild import Kbuild
from patchbed.source.tree import Tree

FILE = "boot-code"  # in the cache entry of a kernel whose vmlinux can be booted
ARCH = "arch/x86"
# These hold the packed kernel and its size. Their sources count, as all under ARCH do.
FOR_ONE_KERNEL = "piggy.o", "header.o"


def record(kbuild: Kbuild, tree: Tree, entry: Path) -> None:
    """Write a digest of that code, and of the kernel's code that takes over from it.

    Not if the kernel would run otherwise without it: KASLR and 5-level paging are the work of the
    bzImage. And an untrusted vmlinux is kept from QEMU's ELF loader.
    """
    config, files = kbuild.config(), kbuild.files
    needs_image = config.get("RANDOMIZE_BASE") == "y" or config.get("PGTABLE_LEVELS") != "4"
    if config.get("PVH") != "y" or needs_image or tree.trust.sandboxed:
        return
    objects = sorted(name for name in files.walk(f"{ARCH}/boot") if name.endswith(".o"))
    code = [files.read(name) for name in objects if Path(name).name not in FOR_ONE_KERNEL]
    (entry / FILE).write_text(cache.digest(config, tree.repo.entries(tree.id, [ARCH]), code))


def of(entry: Path) -> str:
    """That digest, or nothing if only the image will do."""
    return file.read_text() if (file := entry / FILE).exists() else ""
