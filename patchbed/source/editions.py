"""Editions of the shipped series: today's, and the earlier ones that users' work may stack on.

A workspace keeps a copy of each edition that it has used, in patches/.shipped/. The first two
releases kept no copy, so released/ has their editions, from `git archive COMMIT patches`.
"""

import functools
import hashlib
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed.workspace import SHIPPED, Workspace

RELEASED = Path(__file__).with_name("released")
KEPT = ".shipped"  # in patches/. Its ID/ is an edition, and its used-by/SERIES/VERSION holds an ID.


@dataclass(frozen=True)
class Edition:
    id: str  # a digest of its files
    files: Mapping[str, bytes]  # by their paths under patches/
    path: Path | None = None  # where those files are, unless they are only in an archive

    @classmethod
    def of(cls, files: Mapping[str, bytes], path: Path | None = None) -> "Edition":
        digest = hashlib.sha256(repr(sorted(files.items())).encode())
        return cls(digest.hexdigest()[:12], files, path)

    @property
    def names(self) -> set[str]:
        """The names of its series."""
        return {file.partition("/")[0] for file in self.files}

    def folders(self) -> list[Path]:
        """Return the directory of each of its series. An archive is unpacked for this command."""
        path = self.path or Path(_scratch().name, self.id)
        if not (self.path or path.exists()):
            self.write(path)
        return [path / name for name in sorted(self.names)]

    def write(self, path: Path) -> None:
        """Write its files to a new directory, which appears whole or not at all."""
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        for name, content in self.files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(content)
        partial.rename(path)


def is_own_clone(workspace: Workspace) -> bool:
    """Tell whether the workspace is a clone of patchbed, whose patches/ has the shipped series."""
    return workspace.root.resolve() == SHIPPED


def current(workspace: Workspace) -> Edition:
    """Return the edition that this release ships."""
    folders: Iterable[Path] = (SHIPPED / "patches").glob("[!.]*")
    if is_own_clone(workspace):  # The user's series lie among them.
        names = {name for edition in _released() for name in edition.names}
        folders = (folder for folder in folders if folder.name in names)
    return Edition.of(_read(folders), SHIPPED / "patches")


def known(workspace: Workspace) -> list[Edition]:
    """Return the current edition, then those that the workspace has kept, then the released."""
    kept = (path for path in (workspace.patches / KEPT).glob("[0-9a-f]*") if path.is_dir())
    newest_first = sorted(kept, key=lambda path: path.stat().st_mtime, reverse=True)
    copies = (Edition(path.name, _read(path.iterdir()), path) for path in newest_first)
    found: dict[str, Edition] = {}
    for edition in (current(workspace), *copies, *_released()):
        found.setdefault(edition.id, edition)
    return list(found.values())


def keep(workspace: Workspace, edition: Edition) -> None:
    """Copy an edition into the workspace, unless it is there already."""
    if edition.files and not (path := workspace.patches / KEPT / edition.id).exists():
        edition.write(path)


def used_by(workspace: Workspace, series: str, version: str) -> str:
    """Return the id of the edition that a series' patches for a kernel version were made on."""
    file = _record(workspace, series, version)
    return file.read_text(errors="replace").strip() if file.exists() else ""


def used_ever_by(workspace: Workspace, series: str) -> set[str]:
    """Return what used_by() gives for each kernel version."""
    versions = _record(workspace, series, "").glob("*")
    return {used_by(workspace, series, file.name) for file in versions}


def record_use(workspace: Workspace, series: str, version: str, edition: str) -> None:
    file = _record(workspace, series, version)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{edition}\n")


def forget_use(workspace: Workspace, series: str) -> None:
    shutil.rmtree(_record(workspace, series, ""), ignore_errors=True)


def _record(workspace: Workspace, series: str, version: str) -> Path:
    return workspace.patches / KEPT / "used-by" / series / version


def _read(folders: Iterable[Path]) -> dict[str, bytes]:
    return {
        str(file.relative_to(folder.parent)): file.read_bytes()
        for folder in folders
        for file in folder.rglob("*")
        if file.is_file()
    }


@functools.cache
def _released() -> list[Edition]:
    editions = []
    for path in sorted(RELEASED.glob("*.tar.xz"), reverse=True):
        with tarfile.open(path) as archive:
            files = {
                member.name.removeprefix("patches/"): content.read()
                for member in archive
                if (content := archive.extractfile(member))
            }
        editions.append(Edition.of(files))
    return editions


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Return a directory that is deleted when the command ends."""
    return tempfile.TemporaryDirectory(prefix="patchbed-")
