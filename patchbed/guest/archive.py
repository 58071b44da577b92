"""Files to and from the guest, as tar streams."""

import io
import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from patchbed.errors import BadInput


def pack(members: Mapping[str, Path | bytes]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", dereference=True, format=tarfile.GNU_FORMAT) as tar:
        for name, content in members.items():
            if isinstance(content, bytes):
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
                continue
            try:
                tar.add(content, name)
            except OSError as error:
                raise BadInput(f"cannot copy {error.filename}: {error.strerror}") from None
    return stream.getvalue()


def unpack(stream: IO[bytes], name: str, folder: Path) -> Path:
    """Write the file or folder `name`, and nothing else that the guest may have sent."""
    with tarfile.open(fileobj=stream) as tar:
        for member in tar:
            parts = PurePosixPath(member.name).parts
            if parts[:1] != (name,) or ".." in parts:
                raise BadInput(f"asked for {name}, the guest sent {member.name!r}")
            target = folder.joinpath(*parts)
            if not target.resolve().is_relative_to(folder.resolve()):
                raise BadInput(f"{target} is a link that leads out of {folder}")
            if member.isdir():
                target.mkdir(exist_ok=True)
            elif not member.issym() and (content := tar.extractfile(member)):
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(member.mode & 0o755 | 0o600)
    return folder / name
