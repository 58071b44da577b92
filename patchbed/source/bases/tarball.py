"""Tarballs on this machine: in the user's folder, downloaded, or already unpacked."""

import dataclasses
import json
from pathlib import Path

from patchbed import cache, process, steps
from patchbed.errors import HostError
from patchbed.progress import SILENT, Progress
from patchbed.source import origin
from patchbed.source.bases import names
from patchbed.source.bases.archive import Offer
from patchbed.source.bases.names import Name
from patchbed.source.repo import Repo
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed
from patchbed.trust import Sandboxing


def packaged(folder: Path, base: str) -> Path:
    """Where Debian's linux-source package puts a base."""
    return folder / f"linux-source-{base}.tar.xz"


def local(name: Name, folder: Path) -> Path | None:
    """The newest tarball in a folder that has a version for this name."""
    if name.archive or name.wanted in names.CHANNELS:
        return None
    branch = names.branch(name.wanted)
    files = [packaged(folder, branch), *sorted(folder.glob("linux-*.tar.[gx]z"))]
    versions = {
        file: _cached_version(file) for file in files if file.is_file() and _may_fit(name, file)
    }
    fitting = [file for file, version in versions.items() if version and name.accepts(version)]
    return max(fitting, key=lambda file: names.order(versions[file]), default=None)


def download(offer: Offer, progress: Progress) -> Path:
    return next(_download(offer.pinned, Unkeyed(offer), progress).glob("linux-*"))


def downloaded(pinned: str) -> Path | None:
    entry = _download.find(pinned, Unkeyed(None), SILENT)
    return entry and next(entry.glob("linux-*"))


@steps.cached("downloads")
def _download(entry: Path, pinned: str, source: Unkeyed[Offer | None], progress: Progress) -> None:
    offer = source.value
    assert offer
    file = offer.download(entry, progress)
    if (found := _version(file)) != offer.version:
        content = f"Linux {found}" if found else "no kernel"
        raise HostError(f"the download of {pinned} holds {content}, so it was dropped")


def pin(tree: Tree, file: Path, pinned: str) -> Tree:
    """Give a tarball's tree the name under which unpacked() finds it."""
    identity = json.dumps(origin.identity_of(file))
    if tree.repo.recall(_note(pinned)) != identity:
        tree.repo.remember(_note(pinned), identity)
    return dataclasses.replace(tree, pinned=pinned)


def unpacked(pinned: str, sandboxing: Sandboxing) -> Tree | None:
    """The tree that had this name, even if its tarball has since been replaced or deleted."""
    notes = (cache.root() / "sources").glob(f"*/notes/{_note(pinned)}")
    for note in sorted(notes, key=lambda note: note.stat().st_mtime_ns, reverse=True):
        file, *stamp = json.loads(note.read_text())
        if tree := origin.from_unpacked(Repo.named(file, *stamp), Path(file), sandboxing):
            return dataclasses.replace(tree, pinned=pinned)
    return None


def _note(pinned: str) -> str:
    return f"base-{cache.digest(pinned)}"


def _may_fit(name: Name, file: Path) -> bool:
    """Judge by the file's name, since looking inside takes seconds."""
    label = file.name.removeprefix("linux-").removeprefix("source-").rpartition(".tar.")[0]
    if names.SNAPSHOT.fullmatch(name.wanted):
        return label.endswith(name.wanted)
    if names.VERSION.fullmatch(label):
        return name.accepts(label)
    return label == names.branch(name.wanted)


def _cached_version(file: Path) -> str:
    return (_version_of(*origin.identity_of(file)) / "version").read_text()


@steps.cached("downloads")
def _version_of(entry: Path, file: str, size: int, modified: int) -> None:
    (entry / "version").write_text(_version(Path(file)))


def _version(file: Path) -> str:
    """The version of the kernel in a tarball, or "" if none can be read from it."""

    def read(name: str) -> str:
        options = "--to-stdout", "--occurrence", "--wildcards", "--no-wildcards-match-slash"
        command: process.Command = ["tar", "-xf", file.absolute(), *options, f"*/{name}"]
        return process.run(command, limits=process.SCRIPT)

    try:
        is_next = file.name.startswith("linux-next-")
        return names.version_of(read("Makefile"), read("localversion-next") if is_next else "")
    except process.CommandFailed:
        return ""
