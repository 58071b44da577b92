"""An index with only some files of a tree, so that changing those costs git only their work.

Each command on an index of the whole kernel reads and writes some 90,000 entries.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed.source.repo import FOLDER, Repo, quoted

BRANCH = "refs/patchbed/partial"  # It is never stored.


@dataclass(frozen=True)
class PartialIndex:
    file: Path
    at_first: dict[str, str]  # for each path, its mode and the id of its content
    _repo: Repo
    _tree: str

    def entries(self) -> dict[str, str]:
        return _listed(self._repo.git("ls-files", "-z", "--stage", index=self.file), id_column=1)

    def write_tree(self) -> str:
        """Return the whole tree, with what has been done to this index."""
        old, new = self.at_first, self.entries()
        gone = (f"D {quoted(path)}" for path in old if path not in new)
        changed = (f"M {new[path]} {quoted(path)}" for path in new if new[path] != old.get(path))
        [top] = _fast_import(self._repo, self._tree, [*gone, *changed, 'ls ""'])
        return top.split()[2]


@contextmanager
def of(repo: Repo, tree: str, paths: Iterable[str]) -> Iterator[PartialIndex]:
    """It has all that could be in the way of a path: a file or link above it, and those below."""
    named = {path for path in paths if all(path.split("/"))}  # git refuses the others later.
    asked = sorted(named | {above for path in named for above in _above(path)})
    answers = _fast_import(repo, tree, [f"ls {quoted(path)}" for path in asked])
    entries: dict[str, str] = {}
    for path, (mode, *more) in zip(asked, map(str.split, answers), strict=True):
        if mode == FOLDER and path in named:
            below = _listed(repo.git("ls-tree", "-rz", more[1]), id_column=2)
            entries |= {f"{path}/{name}": entry for name, entry in below.items()}
        elif mode not in (FOLDER, "missing"):
            entries[path] = f"{mode} {more[1]}"
    with tempfile.TemporaryDirectory() as scratch:
        index = PartialIndex(Path(scratch, "index"), entries, repo, tree)
        rows = os.fsencode("".join(f"{entry}\t{path}\0" for path, entry in entries.items()))
        repo.git("update-index", "-z", "--index-info", stdin=rows, index=index.file)
        yield index


def _fast_import(repo: Repo, tree: str, commands: list[str]) -> list[str]:
    """Run commands in a commit of a tree, and return the answers. It reads only their folders."""
    start = f"commit {BRANCH}", "committer <> 0 +0000", "data 0", f'M {FOLDER} {tree} ""'
    script = "\n".join([*start, *commands, "", f"reset {BRANCH}", ""]).encode()
    return repo.git("fast-import", "--quiet", stdin=script, strip=False).split("\n")[:-1]


def _listed(text: str, *, id_column: int) -> dict[str, str]:
    rows = (row.split("\t", 1) for row in text.split("\0")[:-1])
    return {path: f"{head[:6]} {head.split()[id_column]}" for head, path in rows}


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
