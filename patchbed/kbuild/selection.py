"""The build that a workspace's other tasks follow, as build/selection.json stores it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from patchbed import cache, files
from patchbed.errors import BadInput, Error
from patchbed.kbuild.kernel import Build, Kernel, Prebuilt
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.fragments import Config, Option
from patchbed.progress import Progress
from patchbed.source.repo import Repo
from patchbed.source.tree import Tree
from patchbed.workspace import PROGRAM, Workspace

UNFINISHED = "unfinished"  # In place of a build: the Request of one that has not succeeded.
PREBUILT = "prebuilt"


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


@contextmanager
def replacing(workspace: Workspace, request: Request, progress: Progress) -> Iterator[None]:
    """Deselect the kernel for a build, which selects its own with save().

    This comes first, so that no way of ending the build, not even SIGKILL, leaves the old kernel.
    """

    def record(outcome: str) -> None:
        files.save(workspace.selection, {UNFINISHED: asdict(request), "outcome": outcome})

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
    saved = to_json(kernel) if isinstance(kernel, Build) else {PREBUILT: asdict(kernel)}
    files.save(workspace.selection, saved)


def last_built(workspace: Workspace) -> Build | Prebuilt | None:
    """The selected kernel, if there is one. It may have left the cache."""
    if not (saved := files.load(workspace.selection)) or UNFINISHED in saved:
        return None
    if values := saved.get(PREBUILT):
        return Prebuilt(**values | {"path": Path(values["path"]), "flags": tuple(values["flags"])})
    return from_json(saved)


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
    if not (saved := files.load(workspace.selection)):
        return f"no kernel has been built in this workspace. Run: {PROGRAM} build"
    if running or UNFINISHED not in saved:
        return "no kernel is selected, because a build is under way. Try again when it has ended."
    again = shlex.join([PROGRAM, "build", *saved[UNFINISHED]["flags"]])
    return (
        f"no kernel is selected, because the last build {saved['outcome']}\n"
        f"To build it again: {again}"
    )


def last_request(workspace: Workspace) -> Request:
    """What the last build was asked for, whether or not it succeeded."""
    if kernel := last_built(workspace):
        return Request(kernel.flags, kernel.origin)
    if not (saved := files.load(workspace.selection)):
        raise BadInput(why_none(workspace))
    return Request(tuple(saved[UNFINISHED]["flags"]), saved[UNFINISHED]["source"])


def cache_entries(workspace: Workspace) -> list[Path]:
    """The cache entries of the selected build, which no task of this workspace may evict."""
    if isinstance(kernel := last_built(workspace), Build):
        return [kernel.path, kernel.tree.repo.path]
    return [kernel.path] if kernel else []


def to_json(build: Build) -> dict[str, Any]:
    values = asdict(build)
    tree, config = values.pop("tree"), values.pop("config")
    tree["strangers"] = tree.pop("untrusted_series")
    return values | {"inputs": {"tree": tree, "config": config}}


def from_json(saved: dict[str, Any]) -> Build:
    tree, config = saved["inputs"]["tree"], saved["inputs"]["config"]
    return Build(
        path=Path(saved["path"]),
        release=saved["release"],
        build_id=saved["build_id"],
        arch=saved["arch"],
        tree=Tree(
            repo=Repo(Path(tree["repo"]["path"])),
            id=tree["id"],
            origin=tree["origin"],
            base=tree["base"],
            series=tuple(tree["series"]),
            untrusted_series=tuple(tree["strangers"]),
            commit=tree["commit"],
            unpatched=tree["unpatched"],
            version=tree.get("version", ""),
            asked=tree.get("asked", ""),
            pinned=tree.get("pinned", ""),
            user_folders=tuple(map(Path, tree.get("user_folders", ()))),
        ),
        config=Config(
            minimal=tuple(_option(**option) for option in config["minimal"]),
            extra=tuple(_option(**option) for option in config["extra"]),
            profile=config["profile"],
            in_tree=tuple(config["in_tree"]),
            files=tuple(ConfigFile(**file) for file in config.get("files", ())),
            for_suite=config.get("for_suite", False),
        ),
        llvm=saved["llvm"],
        variables=tuple(saved.get("variables", ())),
        confined=saved["confined"],
        flags=tuple(saved["flags"]),
        tools=tuple((name, version) for name, version in saved["tools"]),
        untrusted_input=saved.get("untrusted_input", ""),
    )


def _option(fragment: str | None = None, **fields: Any) -> Option:
    return Option(**fields, fragment=Path(fragment) if fragment else None)
