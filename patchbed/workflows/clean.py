"""Deleting what patchbed has made in a workspace and in the cache, and nothing else."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from patchbed import build_folder, cache, eviction, fingerprints, gate
from patchbed.errors import HostError
from patchbed.guest.machine import Machine
from patchbed.progress import Progress
from patchbed.workspace import PROGRAM, Workspace

# All that patchbed keeps at the top of the cache, which may be a link to a folder of the user's.
CACHE_NAMES = (
    *("sources", "downloads", "kernels", "ccache", "images", "tools", "kvm", "trimmed"),
    *("bpf-headers", "bpf-objects", "checks", "gdb-scripts"),
    *("selftest-sources", "selftests", "bench", eviction.LEDGER, cache.TRIM_REQUEST),
    *(cache.OWN_CCACHE, fingerprints.NOTES, cache.DURATIONS, cache.ON_DEMAND),
)


@contextmanager
def held_off(workspace: Workspace) -> Iterator[None]:
    """Wrap every command in this, so that `clean` deletes nothing while the command runs."""
    with build_folder.in_use(workspace), _cache_in_use():
        yield


def clean_workspace(workspace: Workspace, progress: Progress) -> None:
    """Stop the workspace's guests, and delete patchbed's files in build/."""
    folder = workspace.root / "build"
    with _alone_in(workspace.lock_folder, "clean"):
        if folder.is_dir():
            build_folder.forget_former_place(workspace)
        if not folder.is_dir() or not (ours := build_folder.made_by_patchbed(folder)):
            progress.say(f"patchbed has no files in {folder}")
            return
        for path in ours:
            for guest in [path] if path.name == "vm" else path.glob("**/vm"):
                Machine(guest).stop(progress=progress)
        for path in ours:
            _delete(path)
        with suppress(OSError):  # It holds the user's files, or is a link or a mount point.
            folder.rmdir()
        build_folder.drop_unused_root(workspace)
    _report(folder, progress)


def clean_cache(progress: Progress) -> None:
    """Empty the cache, unless a command or a guest of any workspace is using it."""
    root = cache.root()
    if not root.exists():
        return
    cache.release()  # An earlier task on this command line may hold entries.
    with _alone_in(root, "clean --cache"):
        ours = [root / name for name in CACHE_NAMES if (root / name).exists()]
        for entry in (entry for kind in ours for entry in kind.glob("*/")):
            _refuse_if_in_use(entry)
        for path in ours:
            _delete(path)
    _report(root, progress)


@contextmanager
def _cache_in_use() -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # `doctor` and `status` also work where no cache can be made.
            cache.root().mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(build_folder.open_folder(cache.root())), fcntl.LOCK_SH)
        yield


@contextmanager
def _alone_in(folder: Path, task: str) -> Iterator[None]:
    with build_folder.open_folder(folder) as lock:
        if not cache.try_lock(lock, fcntl.LOCK_EX):
            raise HostError(
                f"another patchbed command is using {folder}, so nothing in it was deleted. "
                f"When that command has ended, run: {PROGRAM} {task}"
            )
        yield


def _refuse_if_in_use(entry: Path) -> None:
    for lease in filter(cache.is_locked, entry.glob(f"{eviction.LEASES}/*")):
        raise HostError(
            f"the guest in {lease.readlink().parent} is using the cache, so nothing in it was "
            f"deleted. Run `{PROGRAM} stop` in that workspace, and try again."
        )
    with _alone_in(entry, "clean --cache"):  # pytest on its own holds entries, and not the cache.
        pass


def _delete(path: Path) -> None:
    if path.is_symlink():  # The user made it, to put a part of the cache on another disk.
        return
    if path.is_dir():
        gate.delete(path)
    else:
        path.unlink()


def _report(folder: Path, progress: Progress) -> None:
    if folder.exists() and any(folder.iterdir()):
        progress.say(f"deleted patchbed's files in {folder}, and kept the others")
    else:
        progress.say(f"deleted {'everything in ' if folder.exists() else ''}{folder}")
