"""What git ignores in a kernel checkout, and which of its folders are no part of the source."""

import os
import re
import tempfile
from pathlib import Path

from patchbed import build_folder
from patchbed.source.repo import Repo, ask, git_path
from patchbed.workspace import IN_CHECKOUT, OWN_FOLDER

# Only a folder that kbuild has written to has any of these.
BUILD_OUTPUT = ("include/config", "include/generated", "scripts/basic/fixdep")
# And only the build/ of a workspace has one of these.
PATCHBED_OUTPUT = (build_folder.RECORD, OWN_FOLDER, "selection.json")
# Debian's source has this rule, which ignores its whole top level.
IGNORE_EVERYTHING = re.compile(r"^/\*\r?$", re.MULTILINE)


def has_build_output(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in BUILD_OUTPUT)


def private_rules(folder: Path) -> list[str]:
    """Options for `git ls-files`, with the rules that a clone has outside its .gitignore files."""
    if not (folder / ".git").exists():
        return []
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    own = ask(folder, "config", "--type=path", f"--default={default}", "core.excludesFile")
    files = folder / own.removesuffix("\n"), git_path(folder, "info/exclude")
    return [f"--exclude-from={file}" for file in files if file.is_file()]


def left_out(repo: Repo, folder: Path, private: list[str]) -> set[str]:
    """The folders at the top of a kernel tree from which only tracked files are taken."""
    with tempfile.TemporaryDirectory() as scratch:
        rules = Path(scratch, "rules")
        rules.write_bytes(os.fsencode(IGNORE_EVERYTHING.sub("", _text(folder / ".gitignore"))))
        options = "-z", "--others", "--directory", *private, f"--exclude-from={rules}"
        # With an empty index, git lists the top level and looks into no folder.
        listed = repo.git("ls-files", *options, index=Path(scratch, "index"), work_tree=folder)
    visible = {name.removesuffix("/") for name in listed.split("\0")}
    makefiles = "\n".join(_text(folder / name) for name in ("Makefile", "Kbuild", "Kconfig"))

    def is_left_out(path: Path) -> bool:
        is_output = any(os.path.lexists(path / name) for name in BUILD_OUTPUT + PATCHBED_OUTPUT)
        return (is_output or path.name not in visible) and not _refers_to(makefiles, path.name)

    folders = (path for path in folder.iterdir() if path.is_dir())
    return {IN_CHECKOUT, *(path.name for path in folders if is_left_out(path))}


def _refers_to(makefiles: str, folder: str) -> bool:
    """As `obj-y += local/`, `source "local/Kconfig"` and `-I$(srctree)/local` do."""
    name = re.escape(folder)
    return bool(
        re.search(rf"""(?m)^[^#\n]*([\s"=]{name}/|srctree\)/{name}(?![\w.-]))""", makefiles)
    )


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.is_file() else ""
