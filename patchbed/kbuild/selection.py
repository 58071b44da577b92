"""The build that a workspace's other tasks follow, as build/selection.json stores it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from patchbed import cache, state
from patchbed.errors import BadInput, Error
from patchbed.kbuild.kernel import Build, Kernel, Prebuilt
from patchbed.progress import Progress
from patchbed.workspace import PROGRAM, Workspace


@dataclass(frozen=True)
class Request:
    """What a `build` command was asked for."""

    flags: tuple[str, ...]
    source: str  # the folder, URL or tarball of its tree, if that is known

    @property
    def folders(self) -> list[Path]:
        """The user's own tree, if that is what was built."""
        folder = Path(self.source).expanduser()
        return [folder] if self.source and folder.is_dir() else []


@dataclass(frozen=True)
class _Selection:
    """One of the last three fields is set."""

    format: Literal[3]  # A kernel that an earlier release built is not known to be right.
    build: Build | None = None
    prebuilt: Prebuilt | None = None
    unfinished: tuple[Request, str] | None = None  # a build that has not succeeded, and how


@contextmanager
def replacing(workspace: Workspace, request: Request, progress: Progress) -> Iterator[None]:
    """Deselect the kernel for a build, which selects its own with save().

    This comes first, so that no way of ending the build, not even SIGKILL, leaves the old kernel.
    """

    def record(outcome: str) -> None:
        state.save(workspace.selection, _Selection(3, unfinished=(request, outcome)))

    with cache.locked(workspace.selection, progress):
        try:
            record("was killed")
        except OSError:  # The disk is full.
            workspace.selection.unlink(missing_ok=True)
            raise
        try:
            yield
        except (Error, OSError, KeyboardInterrupt) as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            with suppress(OSError):
                record("was interrupted" if interrupted else f"failed: {error}")
            raise


def save(workspace: Workspace, kernel: Build | Prebuilt) -> None:
    saved = _Selection(3, kernel) if isinstance(kernel, Build) else _Selection(3, prebuilt=kernel)
    state.save(workspace.selection, saved)


def last_built(workspace: Workspace) -> Build | Prebuilt | None:
    """Return the selected kernel, if there is one. It may have left the cache."""
    saved = state.load(workspace.selection, _Selection)
    return (saved.build or saved.prebuilt) if saved else None


def selected_build(workspace: Workspace, *, needed_by: str) -> Build:
    return Build.of(selected(workspace), needed_by=needed_by)


def selected(workspace: Workspace) -> Kernel:
    """The selected kernel. Raise BadInput, with the reason, if there is none to use."""
    if not (build := last_built(workspace)):
        raise BadInput(why_none(workspace))
    if not cache.whole(build.path):
        raise BadInput(f"{build} is no longer whole in the cache. Run `{PROGRAM} build` again.")
    return build


def why_none(workspace: Workspace) -> str:
    """Why last_built() gave no build, and what to do about it."""
    running = cache.is_locked(Path(f"{workspace.selection}.lock"))
    if not (saved := state.load(workspace.selection, _Selection)):
        by = " by this release" if workspace.selection.exists() else ""
        return f"no kernel has been built in this workspace{by}. Run: {PROGRAM} build"
    if running or not saved.unfinished:
        return "no kernel is selected, because a build is under way. Try again when it has ended."
    request, outcome = saved.unfinished
    again = shlex.join([PROGRAM, "build", *request.flags])
    return f"no kernel is selected, because the last build {outcome}\nTo build it again: {again}"


def last_request(workspace: Workspace) -> Request:
    """What the last build was asked for, whether or not it succeeded."""
    if kernel := last_built(workspace):
        return Request(kernel.flags, kernel.origin)
    if not ((saved := state.load(workspace.selection, _Selection)) and saved.unfinished):
        raise BadInput(why_none(workspace))
    return saved.unfinished[0]


def cache_entries(workspace: Workspace) -> list[Path]:
    """The cache entries of the selected build, which no task of this workspace may evict."""
    if isinstance(kernel := last_built(workspace), Build):
        return [kernel.path, kernel.tree.repo.path]
    return [kernel.path] if kernel else []
