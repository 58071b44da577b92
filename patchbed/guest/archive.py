"""Files to and from the guest, as tar streams."""

import filecmp
import io
import itertools
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Self

from patchbed.errors import BadInput, CheckFailed

CHUNK_BYTES = 64 * 1024  # paramiko's sendall() copies the rest of its argument for each packet.
MAX_NAME_BYTES = 8192


class Upload:
    """A tar archive of these files, as chunks that are read only when they are asked for.

    Another thread sends the chunks. So a file that cannot be read only ends them early, and its
    error is raised at the end of the `with` block.
    """

    def __init__(self, members: Mapping[str, Path | bytes]) -> None:
        self._members = members
        self._error: BadInput | None = None

    def __iter__(self) -> Iterator[bytes]:
        buffer = bytearray()  # It spares each small file two packets of its own.
        try:
            for name, content in self._members.items():
                for piece in _pack(name, content):
                    buffer += piece
                    if len(buffer) >= CHUNK_BYTES:
                        yield bytes(buffer)
                        buffer.clear()
        except BadInput as error:
            self._error = error
        else:
            yield bytes(buffer + bytes(2 * tarfile.BLOCKSIZE))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._error and (error is None or isinstance(error, CheckFailed)):
            raise self._error from None  # It is the cause of whatever tar complained of.


class _Header(tarfile.TarInfo):
    """Refuses the kinds of header that tarfile would read into memory, however large they are."""

    def _proc_member(self, archive: tarfile.TarFile) -> object:  # tarfile's hook for subclasses
        long_name = self.type in (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
        plain = self.type in tarfile.SUPPORTED_TYPES and self.type != tarfile.GNUTYPE_SPARSE
        if not plain or (long_name and self.size > MAX_NAME_BYTES):
            raise tarfile.ReadError("it has a header that the guest's tar does not write")
        return super()._proc_member(archive)  # type: ignore[misc]


def unpack(stream: IO[bytes], name: str, folder: Path) -> dict[Path, Path]:
    """Put the file or folder `name` into `folder`, and return the backups of what was in its way.

    A folder is merged into an existing one. Nothing changes unless the whole archive can be read.
    """
    with tempfile.TemporaryDirectory(prefix=".patchbed-fetch-", dir=folder) as staging:
        try:
            _extract(stream, name, Path(staging))
        except tarfile.TarError as error:
            raise BadInput(f"cannot fetch {name}: the transfer is incomplete: {error}") from None
        if not Path(staging, name).exists():
            raise BadInput(f"cannot fetch {name}: it is neither a regular file nor a directory")
        return dict(_merge(Path(staging, name), folder / name))


def _pack(name: str, content: Path | bytes) -> Iterator[bytes]:
    """The archive's blocks for a file or folder. Links are followed."""
    if isinstance(content, bytes):
        header = tarfile.TarInfo(name)
        header.size = len(content)
        yield from _blocks(header, io.BytesIO(content))
        return
    try:
        headers = tarfile.TarFile(fileobj=io.BytesIO(), mode="w", dereference=True)
        if not (header := headers.gettarinfo(content, name)):  # tar cannot hold a socket.
            return
        with content.open("rb") if header.isreg() else io.BytesIO() as file:
            yield from _blocks(header, file)
        for child in sorted(content.iterdir()) if header.isdir() else ():
            yield from _pack(f"{name}/{child.name}", child)
    except OSError as error:
        raise BadInput(f"cannot copy {content}: {error.strerror}") from None
    except EOFError:
        raise BadInput(f"cannot copy {content}: it became shorter while it was read") from None


def _blocks(header: tarfile.TarInfo, file: IO[bytes]) -> Iterator[bytes]:
    yield header.tobuf(tarfile.GNU_FORMAT)
    remaining = header.size
    while remaining:
        if not (chunk := file.read(min(remaining, CHUNK_BYTES))):
            raise EOFError
        remaining -= len(chunk)
        yield chunk
    yield bytes(-header.size % tarfile.BLOCKSIZE)


def _extract(stream: IO[bytes], name: str, empty_folder: Path) -> None:
    """Write only regular files and folders, and only `name`, whatever the guest has sent."""
    room = shutil.disk_usage(empty_folder).free
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_Header) as tar:
        for member in tar:
            parts = PurePosixPath(member.name).parts
            if parts[:1] != (name,) or ".." in parts:
                raise BadInput(f"asked for {name}, but the guest sent {member.name!r}")
            target = empty_folder.joinpath(*parts)
            if member.isdir():
                target.mkdir(exist_ok=True)
            elif not member.issym() and (content := tar.extractfile(member)):
                # A hard link is small in the archive, but becomes a whole copy.
                if (room := room - content.seek(0, os.SEEK_END)) < 0:
                    raise BadInput(f"cannot fetch {name}: the disk has no room for it")
                content.seek(0)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(member.mode & 0o755 | 0o600)


def _merge(new: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Move `new` to `target`, and yield each path that was in the way with its backup's."""
    if target.is_dir() and new.is_dir() and not target.is_symlink():
        # In reverse, a fetched NAME.~1~ arrives before the backup of NAME looks for a free name.
        for child in sorted(new.iterdir(), reverse=True):
            yield from _merge(child, target / child.name)
    elif not _same_file(new, target):
        if os.path.lexists(target):  # A link is itself renamed, and never followed.
            yield target, target.rename(_backup_name(target))
        shutil.move(new, target)


def _same_file(new: Path, old: Path) -> bool:
    return (
        old.is_file()
        and os.access(old, os.R_OK)
        and os.access(old, os.X_OK) == os.access(new, os.X_OK)
        and filecmp.cmp(new, old, shallow=False)
    )


def _backup_name(path: Path) -> Path:
    """The first free name of the form NAME.~N~, as `cp --backup=numbered` has them."""
    names = (path.with_name(f"{path.name}.~{number}~") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
