"""Deleting the objects that a change affects without kbuild noticing.

kbuild knows which files each compiler read, and the command that made each file. It does not know
what a script reads, or that a new header hides another. So a change that is not known to be
tracked costs all that it could affect. At worst that is the whole object tree.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath

from patchbed import gate
from patchbed.kbuild import cmd_files
from patchbed.kbuild.cmd_files import CmdFile
from patchbed.kbuild.incremental import last_link
from patchbed.source.repo import Change
from patchbed.source.tree import Tree

# These run in every part of the build.
MACHINERY = re.compile(
    r"[^/]+|arch/[^/]+/Makefile[^/]*|scripts/(Makefile|Kbuild)[^/]*|scripts/.*\.([chlyS]|rs|cc)"
)
CODE = re.compile(r".*\.([chS]|rs|dts[io]?)")  # kbuild tracks an edit to one of these.
# No build reads these. Kconfig's files reach it only through the config, which kbuild tracks.
UNREAD = re.compile(
    r"(.*/)?(Kconfig(\.[\w-]+)?|\.gitignore)|\.[^/]+|Documentation/.*\.(rst|txt|svg)|LICENSES/.*"
    r"|COPYING|CREDITS|MAINTAINERS|README|tools/testing/.*"
)
MAKEFILES = "Makefile", "Kbuild"
BUILD_FILES = "**/Makefile*", "**/Kbuild*", "**/*.mk", "**/*.sh"
MOST_NAMES = 200  # to search the tree for. A change to more files costs the whole object tree.
LINKED = re.compile(r"vmlinux.*|\.tmp_vmlinux.*|System\.map")


class Everything(Exception):
    """The change could affect any file of the object tree."""


def affected(objects: gate.Directory, cwd: Path, tree: Tree, changes: Sequence[Change]) -> set[str]:
    """Return the files to delete from an object tree in which kbuild runs as `cwd`."""
    changes = [change for change in changes if not UNREAD.fullmatch(change.path)]
    # make takes the time of what a link leads to, which may be old.
    if any(change.is_link or MACHINERY.fullmatch(change.path) for change in changes):
        raise Everything
    code = [change for change in changes if CODE.fullmatch(change.path)]
    others = [change.path for change in changes if not CODE.fullmatch(change.path)]
    added = [change.path for change in code if change.added]

    # A source may have taken the place of another, as a.c does of a.S.
    replaced = (change.path for change in code if change.added or change.deleted)
    stale = {f"{path[:-1]}o" for path in replaced if path.endswith((".c", ".S"))}
    data = [path for path in others if PurePosixPath(path).name not in MAKEFILES]
    readers = _build_files_naming(tree, data)
    if any(MACHINERY.fullmatch(path) or path.startswith("scripts/") for path in readers):
        raise Everything
    for directory in {str(PurePosixPath(path).parent) for path in (*others, *readers)}:
        stale.update(_generated_in(objects, directory))
    if others:
        stale.update(linked(objects))

    if added or data:
        uses_data, has_namesake = _naming([*data, *readers]), _naming(added)
        for one in cmd_files.read_all(objects):
            if uses_data.search(one.text) or (
                has_namesake.search(one.text) and _could_hide(added, one, cwd)
            ):
                stale.add(one.made)
    return {name for name in stale if objects.is_file(name)}


def using(objects: gate.Directory, paths: Collection[str]) -> set[str]:
    """Return the files that were made from any of some files outside the tree."""
    stale, unseen = set(), set(paths)
    for one in cmd_files.read_all(objects) if paths else ():
        if seen := {path for path in paths if path in one.text}:
            stale.add(one.made)
            unseen -= seen
    if unseen:
        raise Everything
    return stale


def linked(objects: gate.Directory) -> list[str]:
    return [name for name in objects.names() if LINKED.fullmatch(name)]


def with_btf(objects: gate.Directory) -> list[str]:
    """Return the files that another pahole would make differently."""
    modules = (name for name in objects.walk() if name.endswith(".ko"))
    return [*linked(objects), *modules, last_link.FOLDER]


def _build_files_naming(tree: Tree, paths: Sequence[str]) -> list[str]:
    """Makefiles name a file in another directory by its path. Scripts may name only a sibling."""
    if len(paths) > MOST_NAMES:
        raise Everything
    ends = ("/".join(p.split("/")[-1 if p.startswith("scripts/") else -2 :]) for p in paths)
    pattern = "|".join(re.sub(r"[^\w/-]", ".", end, flags=re.ASCII) for end in ends)
    found = tree.repo.files_with(tree.id, pattern, *BUILD_FILES) if paths else []
    return [name for name in found if name not in paths and not UNREAD.fullmatch(name)]


def _generated_in(objects: gate.Directory, directory: str) -> Iterable[str]:
    """Yield what kbuild has made in a directory, other than by compiling."""
    for name in objects.names(directory) if objects.is_dir(directory) else ():
        path = f"{directory}/{name}"
        if not (name.startswith(".") or cmd_files.read(objects, cmd_files.name_for(path)).source):
            yield path


def _naming(paths: Iterable[str]) -> re.Pattern[str]:
    """Match a path that ends in the name of any of these files."""
    names = "|".join({re.escape(PurePosixPath(path).name) for path in paths})
    return re.compile(rf"/(?:{names})(?![\w./-])" if names else r"\A(?!)")


def _could_hide(added: Sequence[str], compiled: CmdFile, cwd: Path) -> bool:
    """Tell whether an #include that found one of its inputs could find a new file instead."""

    def in_tree(name: str) -> str:
        return os.path.relpath(cwd / name, cwd.parent)

    inputs = list(map(in_tree, compiled.inputs))
    searched = {*map(in_tree, compiled.include_directories)}
    searched.update(name.rpartition("/")[0] for name in inputs)  # for #include "name"
    for path in map(PurePosixPath, added):
        for directory in (parent for parent in path.parents if str(parent) in searched):
            if any(name.endswith(f"/{path.relative_to(directory)}") for name in inputs):
                return True
    return False
