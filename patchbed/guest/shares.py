"""The host's directories that a guest mounts."""

from dataclasses import dataclass
from pathlib import Path

from patchbed.arch import Arch
from patchbed.errors import BadInput
from patchbed.settings import VmSettings


@dataclass(frozen=True)
class Share:
    tag: str
    path: Path  # on the host and in the guest
    writable: bool
    inode: tuple[int, int]  # QEMU keeps the directory open, even if another takes its name.

    def qemu_options(self, arch: Arch) -> list[str]:
        """It is QEMU that refuses writes, so no remount in the guest can allow them."""
        path = str(self.path).replace(",", ",,")
        mode = "security_model=none,multidevs=remap" + ("" if self.writable else ",readonly=on")
        return [
            *("-fsdev", f"local,id={self.tag},path={path},{mode}"),
            *("-device", f"virtio-9p-{arch.virtio_bus},fsdev={self.tag},mount_tag={self.tag}"),
        ]


def of(settings: VmSettings) -> list[Share]:
    """Return the shares in the order to mount them: a directory before those inside it."""
    writable = {
        Path(name).expanduser().resolve(): name in settings.share_rw
        for name in settings.share + settings.share_rw
    }
    for path in writable:
        if not path.is_dir() or path == Path("/"):
            raise BadInput(f"cannot share {path}: it must be a directory, and not the root")
    return [
        Share(f"share{number}", path, writable[path], (path.stat().st_dev, path.stat().st_ino))
        for number, path in enumerate(sorted(writable))
    ]
