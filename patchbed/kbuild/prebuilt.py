"""Taking in a kernel that patchbed did not build. What the user has is only read."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import doctor, files, process, state, steps
from patchbed.arch import ARCHES, Arch
from patchbed.errors import BadInput
from patchbed.kbuild.images import Image
from patchbed.kbuild.kernel import Prebuilt
from patchbed.kbuild.results import RELEASE
from patchbed.kconfig import fragments
from patchbed.progress import Progress
from patchbed.steps import Unkeyed

MODULE_FOLDERS = "usr/lib/modules", "lib/modules"
MODULE_LISTS = "modules.order", "modules.builtin", "modules.builtin.modinfo"
# What a guest needs, built in or as a module. Any kernel that a person can log in to has the rest.
DRIVERS = "VIRTIO_BLK", "VIRTIO_NET", "SQUASHFS", "SQUASHFS_LZ4", "OVERLAY_FS", "DEVTMPFS"
BUSES = {"pci": "VIRTIO_PCI", "device": "VIRTIO_MMIO"}


@dataclass(frozen=True)
class _Parts:
    image: Path
    config: Path  # It need not exist.
    modules: Mapping[str, Path] = field(default_factory=dict)  # by their names under lib/modules/X

    @property
    def files(self) -> list[Path]:
        return [*filter(Path.exists, (self.image, self.config)), *self.modules.values()]


def take(paths: Sequence[Path], progress: Progress) -> Prebuilt:
    """An object tree, an image, or the packages of one kernel."""
    if all(path.suffix.lower() == ".deb" for path in paths):
        parts, inputs = None, list(paths)
    elif len(paths) > 1:
        raise BadInput("--kernel may be repeated only for the .deb packages of one kernel")
    else:
        parts = _of_object_tree(paths[0]) if paths[0].is_dir() else _of_image(paths[0])
        inputs = parts.files
    stamps = [(str(path), (s := path.stat()).st_size, s.st_ctime_ns) for path in inputs]
    entry = _copied(stamps, Unkeyed(parts or paths), progress)
    image = state.read(entry / "kernel.json", dict[str, str])
    return Prebuilt(entry, image["release"], "", image["arch"], origin=str(paths[0]))


@steps.cached("kernels")
def _copied(
    entry: Path, stamps: object, given: Unkeyed[_Parts | Sequence[Path]], progress: Progress
) -> None:
    """The `stamps` of the files stand for their content, which may be gigabytes."""
    with progress.step("copying the kernel"), tempfile.TemporaryDirectory(dir=entry) as folder:
        parts = given.value
        _keep(parts if isinstance(parts, _Parts) else _of_packages(parts, Path(folder)), entry)


def _of_object_tree(folder: Path) -> _Parts:
    places = (folder / arch.image_in_tree for arch in ARCHES.values())
    if not (images := list(filter(Path.is_file, places))):
        raise BadInput(f"{folder} has no kernel under arch/*/boot/. To build a tree, use --source.")
    modules = {name: folder / name for name in MODULE_LISTS if (folder / name).is_file()}
    order = files.read_text(modules["modules.order"]) if "modules.order" in modules else ""
    for name in (Path(line).with_suffix(".ko") for line in order.split()):
        if not (folder / name).is_file():
            raise BadInput(f"{folder / name} is missing. Run `make modules` there.")
        modules[f"kernel/{name}"] = folder / name
    return _Parts(max(images, key=lambda image: image.stat().st_mtime), folder / ".config", modules)


def _of_image(image: Path, root: Path | None = None) -> _Parts:
    """As installed: its modules are in lib/modules/ beside it or one folder up, or around it."""
    release = Image.read(image).release
    tops = [root] if root else image.parents[:2]
    folders = [image.parent] if image.parent.name == release else []
    folders += (top / under / release for top in tops for under in MODULE_FOLDERS)
    configs = [image.with_name(f"config-{release}"), *(folder / "config" for folder in folders)]
    configs += (top / f"boot/config-{release}" for top in tops)
    folder = next(filter(Path.is_dir, folders), None)
    config = next(filter(Path.is_file, configs), configs[0])
    return _Parts(image, config, _modules_in(folder) if folder else {})


def _of_packages(packages: Iterable[Path], root: Path) -> _Parts:
    doctor.require([doctor.DPKG])
    for package in packages:
        try:
            process.run(["dpkg-deb", "--extract", package, root])
        except process.CommandFailed as failure:
            raise BadInput(f"cannot unpack {package}: {failure.stderr.strip()}") from None
        for link in [path for path in root.rglob("*") if path.is_symlink()]:
            link.unlink()  # It could lead us, or the next package, to the host's files.
    places = "boot/vmlinu[xz]-*", *(f"{under}/*/vmlinuz*" for under in MODULE_FOLDERS)
    if not (image := next((path for place in places for path in root.glob(place)), None)):
        raise BadInput(
            "there is no kernel image in that. If the kernel is split into several packages, "
            "give --kernel for each."
        )
    return _of_image(image, root)


def _modules_in(folder: Path) -> dict[str, Path]:
    paths = *folder.rglob("*.ko*"), *(folder / name for name in MODULE_LISTS)
    return {str(path.relative_to(folder)): path for path in sorted(paths) if path.is_file()}


def _keep(parts: _Parts, entry: Path) -> None:
    image = Image.read(parts.image)
    if not RELEASE.fullmatch(image.release):
        raise BadInput(
            f"the kernel's release, {image.release!r}, cannot be the name of a directory"
        )
    (entry / image.arch.image).write_bytes(image.content)
    has_modules = any(".ko" in name for name in parts.modules)
    if parts.config.is_file():
        shutil.copyfile(parts.config, entry / "config")
        _require_drivers(fragments.values(parts.config), image.arch, has_modules=has_modules)
    if has_modules:
        doctor.require([doctor.DEPMOD])
        folder = entry / "root/lib/modules" / image.release
        for name, path in parts.modules.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        process.run(["depmod", "--basedir", entry / "root", image.release])
    state.save(entry / "kernel.json", {"release": image.release, "arch": image.arch.name})


def _require_drivers(config: Mapping[str, str], arch: Arch, *, has_modules: bool) -> None:
    values = {name: config.get(name, "n") for name in (*DRIVERS, BUSES[arch.virtio_bus])}
    if "m" in values.values():
        values["BLK_DEV_INITRD"] = config.get("BLK_DEV_INITRD", "n")
    if absent := [f"CONFIG_{name}" for name, value in values.items() if value == "n"]:
        raise BadInput(f"the guest cannot boot on that kernel, which lacks {', '.join(absent)}")
    if "m" in values.values() and not has_modules:
        raise BadInput(
            "the guest needs some of that kernel's modules, and none was found. Put lib/modules/ "
            "beside the image, or give --kernel for the package that has them too."
        )
