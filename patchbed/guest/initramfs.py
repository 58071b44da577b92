"""An initramfs, for a kernel that has the drivers for the guest's root as modules."""

from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.build.kernel import Kernel

# Those of the guest's own modules that it needs before it has a modprobe, or that nothing asks for.
DRIVERS = "virtio_pci", "virtio_mmio", "virtio_blk", "squashfs", "overlay", "virtio_net"


def needed(kernel: Kernel) -> bool:
    return bool(_in_order(kernel.modules / "lib/modules" / kernel.release))


def of(kernel: Kernel, root: Path) -> Path | None:
    """None if the kernel has them built in. `root` is the guest's image, for its busybox."""
    folder = kernel.modules / "lib/modules" / kernel.release
    if not (modules := _in_order(folder)):
        return None
    from patchbed.render import render  # Every task imports this module, and Jinja is slow.

    init = render("initramfs.sh.j2", modules=[path.name for path in modules])

    def fill(entry: Path) -> None:
        from virtme.cpiowriter import CpioWriter  # type: ignore[import-untyped]

        busybox = entry / "root/usr/bin/busybox"
        process.run(["unsquashfs", "-d", entry / "root", root, "usr/bin/busybox"])
        files = {path.name: path.read_bytes() for path in (busybox, *modules)}
        cache.delete(entry / "root")
        with (entry / "initramfs").open("wb") as file:
            archive = CpioWriter(file)
            for name, content in {**files, "init": init.encode()}.items():
                archive.write_file(name.encode(), content, 0o755)
            archive.write_trailer()

    key = cache.digest("initramfs", kernel.path.name, root.parent.name, init)
    return cache.entry("images", key, fill) / "initramfs"


def _in_order(folder: Path) -> list[Path]:
    """Each after those that it depends on, which modules.dep lists from the last to the first."""
    listing = folder / "modules.dep"
    order = []
    for line in listing.read_text(errors="replace").splitlines() if listing.exists() else ():
        module, _, needed = line.partition(":")
        if Path(module).name.partition(".")[0].replace("-", "_") in DRIVERS:
            order += [*reversed(needed.split()), module]
    # An untrusted tree may have written that list.
    return [sandbox.inside(folder, name) for name in dict.fromkeys(order)]
