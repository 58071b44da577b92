"""Recording a folder's files as a git tree. The folder is only ever read."""

import functools
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from patchbed import cache
from patchbed.process import CommandFailed
from patchbed.progress import SILENT, Progress
from patchbed.source import ignored, partial_index, saves
from patchbed.source.ignored import BUILD_OUTPUT, has_build_output
from patchbed.source.listing import Listing
from patchbed.source.repo import EMPTY_BLOB, Repo, ask
from patchbed.workspace import IN_CHECKOUT, is_kernel_tree

# For the top of a kernel tree. These outrank its .gitignore files, and the last match wins.
KERNEL_EXCLUDES = (
    # Debian's source ignores its whole top level.
    "!/[a-z]*/",
    "!/[A-Z]*",
    # What a build in place leaves, and makes kbuild refuse O=.
    "/[A-Z]*.*",
    "/.config",
    "/include/config/",
    "/include/generated/",
    "/arch/*/include/generated/",
)
LISTING, LAST_TREE = "listing", re.compile(r"([0-9a-f]{40}) ")  # The file begins with that.
READ_FILES = "update-index", "--add", "--replace", "--remove", "-z", "--stdin"
SOURCE_FILE = re.compile(
    r"(Makefile|Kbuild|Kconfig)(\.(?!orig|rej)\w+)?|.*\.([chS]|rs|dts[io]?|mk)"
)


def take(repo: Repo, folder: Path, progress: Progress = SILENT, *, kernel: bool = True) -> str:
    """The id of a tree with the folder's files. `kernel` says that it is a whole kernel tree."""
    state = repo.path / "snapshots" / cache.digest(str(folder))
    saved = saves.trusted.get()
    if saved and (guess := _guess(repo, folder, state / LISTING, saved.within(folder))):
        saved.unchecked.append(lambda: _take(repo, folder, state, SILENT, kernel=kernel) == guess)
        return guess
    return _take(repo, folder, state, progress, kernel=kernel)


def _guess(repo: Repo, folder: Path, listing: Path, names: set[str]) -> str:
    """The last tree with these files read again, unless one is new. An editor's own may be gone."""
    with suppress(FileNotFoundError, CommandFailed), listing.open("rb") as file:
        if last := LAST_TREE.match(file.read(64).decode(errors="replace")):
            with partial_index.of(repo, last[1], names) as index:
                there = {name for name in names if os.path.lexists(folder / name)}
                if there == index.at_first.keys():
                    stdin = os.fsencode("".join(f"{name}\0" for name in there))
                    repo.git(*READ_FILES, stdin=stdin, index=index.file, work_tree=folder)
                    return index.write_tree()
    return ""


def _take(repo: Repo, folder: Path, state: Path, progress: Progress, *, kernel: bool) -> str:
    with cache.locked(state, progress):
        known = state.exists()
        state.mkdir(exist_ok=True)
        (state / "index.lock").unlink(missing_ok=True)  # Left by a git that was killed.
        with progress.step(f"reading {folder}", often_quick=known):
            return _Snapshot(repo, folder, state, kernel=kernel).update()


@functools.cache
def _parents(name: str) -> tuple[str, ...]:
    """For a/b, the folders a and a/b."""
    return (*_parents(name.rpartition("/")[0]), name) if name else ()


def _literal(name: str) -> str:
    """A pattern of .gitignore that matches only this name."""
    return re.sub(r"[][*?\\ ]", r"\\\g<0>", name)


class _Snapshot:
    """An index of our own, so that git reads only the files that changed since the last time."""

    def __init__(self, repo: Repo, folder: Path, state: Path, *, kernel: bool) -> None:
        self._repo, self._folder = repo, folder
        self._index, self._clock, self._last = state / "index", state / "time", state / LISTING
        self._private = private = ignored.private_rules(folder)
        self._left_out = ignored.left_out(repo, folder, private) if kernel else set()
        self._skip = [f"--exclude=/{_literal(name)}" for name in sorted(self._left_out)]
        # Its owner may track files that the rules ignore.
        self._tracked = ask(folder, "ls-files", "-z") if (folder / ".git").exists() else ""
        patterns = [f"--exclude={pattern}" for pattern in KERNEL_EXCLUDES] if kernel else []
        self._rules = ["--exclude-per-directory=.gitignore", *private, *patterns, *self._skip]

    def update(self) -> str:
        listing = self._listing()
        tree, rewritten = self._rewritten(listing)
        self._last.unlink(missing_ok=True)
        steady = True
        if rewritten is None:
            self._read_all()
            steady = self._listing().has_the_folders_of(listing)
            tree = self._git("write-tree")
        elif rewritten:
            tree, steady = self._read_again(tree, rewritten)
        if steady:  # Otherwise the listing does not have the files that the tree has.
            heading = f"{tree} {self._circumstances()}"
            self._last.write_bytes(os.fsencode(f"{heading}\n{listing.text}\n"))
        return tree

    def _read_again(self, tree: str, names: set[str]) -> tuple[str, bool]:
        """Also tell whether they all still exist. The whole index is left to _read_all()."""
        with partial_index.of(self._repo, tree, names) as index:
            self._git(*READ_FILES, names=index.at_first, index=index.file)
            return index.write_tree(), index.entries().keys() == index.at_first.keys()

    def _listing(self) -> Listing:
        tracked = f"\0{self._tracked}"
        names = (name for name in {".git", *self._left_out} if f"\0{name}/" not in tracked)
        paths = (self._folder / name for name in names)
        unread = [path.name for path in paths if path.is_dir() and not path.is_symlink()]
        return Listing.of(self._folder, without=unread)

    def _circumstances(self) -> str:
        """All that decides which files the index has, but for the folder's own listing."""
        rules = [Path(option.partition("=")[2]).read_bytes() for option in self._private]
        index = self._index.exists() and self._index.stat().st_mtime_ns
        return cache.digest(self._rules, rules, self._tracked, index)

    def _rewritten(self, listing: Listing) -> tuple[str, set[str] | None]:
        """Return the last tree, and which files to read if, as after most edits, none is new."""
        saved = os.fsdecode(self._last.read_bytes()) if self._last.exists() else ""
        heading, _, text = saved.partition("\n")
        tree, _, circumstances = heading.partition(" ")
        if circumstances != self._circumstances() or not text.endswith("\0\n"):
            return tree, None
        names = listing.rewritten_since(Listing(text[:-1]))
        return tree, None if any(name.endswith(".gitignore") for name in names or ()) else names

    def _read_all(self) -> None:
        since = int(self._clock.read_text() or 0) if self._clock.exists() else 0
        now = int(time.time()) - 1
        ctimes = self._ctimes(self._names())
        # git compares whole seconds, so it would miss a second edit that puts the old mtime back.
        anew = [name for name in self._list("--cached") if ctimes.get(name, since) >= since]
        self._git("update-index", "--force-remove", "-z", "--stdin", names=anew)
        self._git(*READ_FILES, names=ctimes)
        self._clock.write_text(str(now))

    def _names(self) -> list[str]:
        while True:
            found = self._list("--cached", "--others", *self._rules) + self._ignored_sources()
            names = list(filter(self._is_wanted, found))
            if not (nested := {name for name in names if name.endswith("/")}):
                break
            # git looks into a submodule or another repository only if the index has a file there.
            rows = [f"100644 {EMPTY_BLOB}\t{name}.patchbed" for name in nested]
            self._git("update-index", "-z", "--index-info", names=rows)
        never = *BUILD_OUTPUT, ".config", f"{IN_CHECKOUT}/"
        names += (name for name in self._tracked.split("\0")[:-1] if not name.startswith(never))
        return list(dict.fromkeys(names))

    def _is_wanted(self, name: str) -> bool:
        """Not if its folder has been ignored since the last time, or it is another checkout."""
        if name.partition("/")[0] in self._left_out:
            return False
        return not (name.endswith("/") and is_kernel_tree(self._folder / name))

    def _ignored_sources(self) -> list[str]:
        """Code that git ignores, and the compiler does not. Generated code must stay behind."""
        if has_build_output(self._folder):
            return []
        is_object_tree = functools.cache(lambda name: has_build_output(self._folder / name))

        def is_source(name: str) -> bool:
            parent, _, file = name.rpartition("/")
            if any(map(is_object_tree, _parents(parent))):
                return False
            path = self._folder / name
            if path.is_dir():  # A link to a folder, or another repository.
                has_makefile = (path / "Makefile").exists() or (path / "Kbuild").exists()
                return has_makefile and not has_build_output(path)
            return bool(SOURCE_FILE.fullmatch(file))

        # Programs under tools/ are built in place even when the kernel is not.
        others = self._list("--others", "--exclude=.*", "--exclude=/tools/", *self._skip)
        return list(filter(is_source, others))

    def _ctimes(self, names: Iterable[str]) -> dict[str, float]:
        """For those of the names that are files or links, and do not lie behind a link."""

        @functools.cache
        def behind_link(parent: str) -> bool:
            return any((self._folder / name).is_symlink() for name in _parents(parent))

        ctimes, top = {}, str(self._folder)
        for name in names:
            try:
                found = os.lstat(f"{top}/{name}")
            except (FileNotFoundError, NotADirectoryError):
                continue
            storable = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
            if storable and not behind_link(name.rpartition("/")[0]):
                ctimes[name] = found.st_ctime
        return ctimes

    def _list(self, *options: str) -> list[str]:
        return self._git("ls-files", "-z", *options).split("\0")[:-1]

    def _git(self, *arguments: str, names: Iterable[str] = (), index: Path | None = None) -> str:
        stdin = os.fsencode("".join(f"{name}\0" for name in names))
        return self._repo.git(
            *arguments, stdin=stdin, index=index or self._index, work_tree=self._folder
        )
