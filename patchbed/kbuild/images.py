"""What a kernel's image says of itself."""

import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

from patchbed.arch import ARCHES, Arch
from patchbed.errors import BadInput
from patchbed.kconfig.config_files import GZIP

MAX_BYTES = 512 << 20
X86_VERSION = 0x20E  # in the setup header: where the version string is, less 0x200
ZBOOT = struct.Struct("<4x4sII8x4s")  # EFI's wrapper: its magic, the payload's place, its packer
BANNER = re.compile(rb"Linux version (\d\S*) \(")


@dataclass(frozen=True)
class Image:
    content: bytes  # as QEMU takes it
    arch: Arch
    release: str

    @classmethod
    def read(cls, path: Path) -> "Image":
        try:
            content = _unpacked(path)
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(
                f"cannot read {path}: {getattr(error, 'strerror', '') or error}"
            ) from None
        for arch in ARCHES.values():
            offset, magic = arch.image_magic
            if content.startswith(magic, offset) and (release := _release(content, arch)):
                return cls(content, arch, release)
        kinds = " or ".join(sorted({arch.image for arch in ARCHES.values()}))
        raise BadInput(f"{path} is no {kinds} of {', '.join(ARCHES)}")


def _unpacked(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no kernel image")
    content = path.read_bytes()
    magic, start, size, packer = ZBOOT.unpack(content[: ZBOOT.size].ljust(ZBOOT.size))
    if magic == b"zimg":
        if packer != b"gzip":
            raise BadInput(f"{path} is an EFI image that gzip did not pack. Give the plain Image.")
        content = content[start : start + size]
    if content.startswith(GZIP):
        return zlib.decompressobj(wbits=zlib.MAX_WBITS + 16).decompress(content, MAX_BYTES)
    return content


def _release(content: bytes, arch: Arch) -> str:
    if arch.image == "bzImage":
        start = int.from_bytes(content[X86_VERSION : X86_VERSION + 2], "little") + 0x200
        return content[start : start + 64].partition(b" ")[0].decode(errors="replace")
    return banner[1].decode(errors="replace") if (banner := BANNER.search(content)) else ""
