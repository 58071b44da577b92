"""Which files on disk a kernel tree tracks. Any branch or `git am` can have written those."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from patchbed import process
from patchbed.errors import HostError
from patchbed.source.repo import user_environment
from patchbed.workspace import KERNEL_LANDMARKS, is_kernel_tree


def by_kernel(paths: Iterable[Path]) -> list[Path]:
    """Return what a kernel tree tracks at or below these absolute paths, or on the way to them.

    Every repository above a path is asked, so a file in a submodule counts as tracked. git is
    started only if one of the paths exists.
    """
    present = [path for path in paths if os.path.lexists(path)]
    folders = {folder for path in present for folder in path.parents}
    found = []
    for top in sorted(folder for folder in folders if os.path.lexists(folder / ".git")):
        inside = [path for path in present if top in path.parents]
        trees = [at for at in folders if at.is_relative_to(top) and is_kernel_tree(at)]
        if trees:
            found += _tracked(top, [path for path in inside if {*trees} & {*path.parents}])
            continue
        with suppress(HostError):  # A workspace that is no kernel tree works without git.
            if (files := _tracked(top, inside)) and _has_kernel_history(top):
                found += files
    return found


def among(paths: Sequence[Path]) -> list[Path]:
    """Return those of the paths for which by_kernel() finds anything."""
    files = set(by_kernel(paths))
    folders = {folder for file in files for folder in file.parents}
    return [path for path in paths if path in folders or files & {path, *path.parents}]


def _tracked(top: Path, paths: list[Path]) -> list[Path]:
    """Return the entries of the index that overlap a path. Letter case is not compared."""
    names = [path.relative_to(top) for path in paths]
    # A link or a submodule on the way to a path is listed only under its own, shorter name.
    pathspecs = {f":(literal,icase){name.parts[0]}" for name in names}
    entries = _git(top, "ls-files", "-z", "--", *pathspecs).split("\0")[:-1]
    wanted = tuple(f"{name}/".casefold() for name in names)
    on_the_way = {f"{parent}/".casefold() for name in names for parent in name.parents}
    return [
        top / entry
        for entry in entries
        if (key := f"{entry}/".casefold()).startswith(wanted) or key in on_the_way
        if os.path.lexists(top / entry)
    ]


def _has_kernel_history(top: Path) -> bool:
    """Tell whether a branch, or a commit that was checked out before, is a kernel tree.

    Without this, a patch could pass a clone off as an ordinary project by deleting its Kbuild.
    """
    tips = _git(top, "rev-list", "--no-walk", "--branches", "--tags")
    commits = {*tips.split(), *_git(top, "rev-list", "--walk-reflogs", "HEAD", "--").split()}
    names = "".join(f"{commit}:{name}\n" for commit in commits for name in KERNEL_LANDMARKS)
    answers = _git(top, "cat-file", "--batch-check", stdin=names).splitlines()
    lacking = {line.partition(":")[0] for line in answers if line.endswith(" missing")}
    return bool(commits - lacking)


def _git(top: Path, *arguments: str, stdin: str = "") -> str:
    env = user_environment() | {"GIT_LITERAL_PATHSPECS": "0", "GIT_NO_LAZY_FETCH": "1"}
    command: process.Command = ["git", "-C", top, "-c", "core.fsmonitor=false", *arguments]
    return process.run(command, stdin=stdin.encode(), env=env)
