"""Which files in a workspace's build/ folder are patchbed's.

The user may have files there too, such as the objects of `make O=build`. So patchbed writes only
the names in NAMES, and records in RECORD which of them it has made. If the user has taken one of
those names, patchbed moves to a folder of its own inside build/. RECORD also says where the
workspace was, which is how a copy or a move is noticed.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import cache, relocation, state
from patchbed.workspace import OWN_FOLDER, Workspace

RECORD = ".patchbed.json"
IGNORE_ALL = "# Made by patchbed.\n*\n"  # .patchbed/.gitignore

# All that patchbed keeps at the top of build/, as glob patterns. Add a new file's name here.
NAMES = (
    *("selection.json", "boot.json", "vm-settings.json", "build.log", "selftests.log"),
    *("vm", "guest-[0-9]*", "results", "selftests", "pytest-cache", "bases.json"),
    *("review", "bisect", "matrix"),
    *("vm.lock", "review.lock", "bisect.lock", "selection.json.lock"),
)


@dataclass(frozen=True)
class Record:
    """The content of RECORD."""

    made: tuple[str, ...] = ()  # some of NAMES, and "." if patchbed made build/ itself
    workspace: str = ""  # Earlier releases did not record it.


@contextmanager
def in_use(workspace: Workspace) -> Iterator[None]:
    """Record what a command makes in build/, and lock `clean` out while the command runs."""
    folder = workspace.root / "build"
    with open_folder(workspace.lock_folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        # A command such as `status` must also work where it cannot write.
        with suppress(OSError):
            make_root(workspace)
            forget_former_place(workspace)
            _reserve(folder, workspace.root.resolve())
        try:
            yield
        finally:
            if cache.try_lock(lock, fcntl.LOCK_EX):  # No other command needs the reservations.
                with suppress(OSError):
                    _drop_unused_reservations(folder)
                    drop_unused_root(workspace)


def forget_former_place(workspace: Workspace) -> None:
    """If the workspace was copied or moved, delete what would lead back to where it was."""
    if former := _read(_record_of(workspace.root / "build")).workspace:
        relocation.forget(workspace, Path(former))


def make_root(workspace: Workspace) -> None:
    """In a kernel checkout, make .patchbed/ and hide it from git."""
    if workspace.checkout:
        workspace.root.mkdir(exist_ok=True)
        with suppress(FileExistsError), (workspace.root / ".gitignore").open("x") as rules:
            rules.write(IGNORE_ALL)


def drop_unused_root(workspace: Workspace) -> None:
    """Undo make_root() if nothing else is in .patchbed/. No other command may be running."""
    root, rules = workspace.root, workspace.root / ".gitignore"
    unused = workspace.checkout and not root.is_symlink() and [*root.glob("*")] == [rules]
    if unused and rules.read_bytes() == IGNORE_ALL.encode():
        rules.unlink()
        root.rmdir()


@contextmanager
def open_folder(folder: Path) -> Iterator[int]:
    """Open a folder so that it can be locked without a lock file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def made_by_patchbed(folder: Path) -> list[Path]:
    """List the files and folders at the top of a build/ folder that patchbed has made."""
    ours, _ = _sort_by_owner(folder)
    return [*ours, *filter(Path.exists, [folder / OWN_FOLDER, folder / RECORD])]


def _sort_by_owner(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the paths under one of NAMES that are patchbed's, and those that are the user's."""
    # List first: another command writes its record before it makes its files.
    present = {path: name for name in NAMES for path in sorted(folder.glob(name))}
    present |= {folder / name: name for name in NAMES if (folder / name).is_symlink()}
    recorded = _read(folder / RECORD).made
    ours, users = [], []
    for path, name in present.items():
        if path.is_symlink():  # Always the user's. In place of a file of ours, it redirects that.
            users += [] if name in recorded else [path]
        elif name in recorded:
            ours.append(path)
        else:
            users.append(path)
    return ours, users


def _reserve(folder: Path, root: Path) -> None:
    """Record every free name before the command runs, since it may be killed at any time."""
    ours, users = _sort_by_owner(folder)
    if users and not (folder / OWN_FOLDER).is_dir():
        (folder / OWN_FOLDER).mkdir()
        for path in ours:
            path.rename(folder / OWN_FOLDER / path.name)
        (folder / RECORD).unlink(missing_ok=True)
    is_new = "." in _read(folder / RECORD).made or not os.path.lexists(folder)
    made = (".", *NAMES) if is_new else NAMES
    state.save(_record_of(folder.resolve()), Record(made, str(root)))


def _drop_unused_reservations(folder: Path) -> None:
    """Leave no trace of a command that made nothing."""
    record = _record_of(folder)
    saved, place = _read(record), record.parent
    if made := tuple(name for name in saved.made if name != "." and any(place.glob(name))):
        state.save(record, replace(saved, made=made))
        return
    record.unlink()
    if "." in saved.made or place != folder:
        place.rmdir()  # This fails unless it is empty.


def _record_of(folder: Path) -> Path:
    return (own if (own := folder / OWN_FOLDER).is_dir() else folder) / RECORD


def _read(record: Path) -> Record:
    return state.load(record, Record) or Record()
