"""The guest's further disks: empty ones, and the user's images."""

import re
from dataclasses import dataclass
from pathlib import Path

from patchbed.arch import Arch
from patchbed.errors import BadInput
from patchbed.settings import SIZE, VmSettings, words

MAX_DISKS = 16
UNITS = {"M": 20, "G": 30, "T": 40}
STORAGE_OPTION = re.compile(r"--?(drive|blockdev|hd[a-d]|virtfs|fsdev)$")  # of QEMU's


@dataclass(frozen=True)
class Disk:
    name: str  # under the guest's /dev
    size: int = 0  # in bytes, of an empty one
    image: Path | None = None
    writable: bool = False  # whether the guest's writes reach the image

    def qemu_options(self, arch: Arch) -> list[str]:
        """Return the options that attach it.

        With snapshot=on, writes go to a file that QEMU has already unlinked.
        """
        source = f"driver=null-co,size={self.size},read-zeroes=on"
        if self.image:
            # By its name, since a guest could write what looks like qcow2 to a raw image.
            kind = "qcow2" if self.image.suffix.lower() == ".qcow2" else "raw"
            source = f"file={str(self.image).replace(',', ',,')},format={kind}"
        return [
            *(
                "-drive",
                f"if=none,id={self.name},{source}{'' if self.writable else ',snapshot=on'}",
            ),
            *("-device", f"virtio-blk-{arch.virtio_bus},drive={self.name}"),
        ]

    @property
    def version(self) -> tuple[int, ...]:
        """Tell this image from another of the same name, and from itself after a change.

        The guest changes a writable one too, so images.py watches the content of those.
        """
        if not self.image:
            return ()
        stat = self.image.stat()
        content = () if self.writable else (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return stat.st_dev, stat.st_ino, *content


def of(settings: VmSettings) -> list[Disk]:
    asked = [(text, False) for text in settings.disk] + [(text, True) for text in settings.disk_rw]
    if len(asked) > MAX_DISKS:
        raise BadInput(f"a guest takes up to {MAX_DISKS} disks, not {len(asked)}")
    return [_disk(f"disk{number}", *each) for number, each in enumerate(asked)]


def reach_host(settings: VmSettings) -> bool:
    """Whether a guest with these settings can write to any of the host's files."""
    own_storage = any(map(STORAGE_OPTION.match, words("qemu_args", settings.qemu_args)))
    return bool(settings.disk_rw or settings.share_rw or own_storage)


def devices(arch: Arch, settings: VmSettings) -> list[str]:
    """What the kernel calls the root, the payload, and then each further disk."""
    names = [f"vd{chr(ord('a') + number)}" for number in range(2 + len(of(settings)))]
    return names[::-1] if arch.virtio_bus == "device" else names  # It finds MMIO's last first.


def bytes_in(size: re.Match[str]) -> int:
    return int(size[1]) << UNITS[size[2].upper()]


def _disk(name: str, text: str, writable: bool) -> Disk:
    if not writable and (size := SIZE.fullmatch(text)):
        return Disk(name, size=bytes_in(size))
    if not (image := Path(text).expanduser()).is_file():
        raise BadInput(f"the disk {text} is neither a file nor a size such as 512M or 4G")
    return Disk(name, image=image.resolve(), writable=writable)
