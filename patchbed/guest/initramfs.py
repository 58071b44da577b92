"""An initramfs, for a kernel that has the drivers for the guest's root as modules."""

from pathlib import Path

from patchbed import gate, process, steps
from patchbed.kbuild.kernel import Kernel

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

    init = render("initramfs.sh.j2", modules=[Path(name).name for name in modules])
    return _packed(folder, modules, root, init) / "initramfs"


@steps.cached("images")
def _packed(entry: Path, folder: Path, modules: list[str], root: Path, init: str) -> None:
    from virtme.cpiowriter import CpioWriter  # type: ignore[import-untyped]

    files = {Path(name).name: gate.Directory(folder).read(name) for name in modules}
    busybox = entry / "root/usr/bin/busybox"
    process.run(["unsquashfs", "-d", entry / "root", root, "usr/bin/busybox"])
    files[busybox.name] = busybox.read_bytes()
    gate.delete(entry / "root")
    with (entry / "initramfs").open("wb") as file:
        archive = CpioWriter(file)
        for name, content in {**files, "init": init.encode()}.items():
            archive.write_file(name.encode(), content, 0o755)
        archive.write_trailer()


def _in_order(folder: Path) -> list[str]:
    """Each after those that it depends on, which modules.dep lists from the last to the first."""
    order = []
    for line in gate.Directory(folder).text("modules.dep").splitlines():
        module, _, needed = line.partition(":")
        if Path(module).name.partition(".")[0].replace("-", "_") in DRIVERS:
            order += [*reversed(needed.split()), module]
    return list(dict.fromkeys(order))
