"""Taking one commit's files from a clone of the user's. Its history is read in place.

The clone's objects are borrowed only for as long as it takes to copy those files that the cache
lacks. A lasting loan would break when the user rebases and runs `git gc`. It would also write to
the clone: git touches a borrowed pack in place of storing an object that the pack already has.
"""

import os
import re
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput, HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source.repo import EMPTY_BLOB, Repo, ask, borrowing, git_path

FILES_AT_ONCE = 5000


def take(
    repo: Repo, clone: Path, commit: str, origin: str, progress: Progress, *, fetch: bool = True
) -> str:
    """Return the id of the commit's tree, all of which is then in `repo`.

    With `fetch`, a partial clone gets the files that it lacks, as it would for a checkout.
    """
    if tree := repo.recall(commit):
        return tree
    repo.create(progress)
    with cache.locked(repo.path / "copying", progress):
        repo.delete_partial_packs()
        try:
            if fetch:
                _fetch_missing(repo, clone, commit, progress)
            with progress.step(f"reading {origin}"):
                if len(commit) == len(EMPTY_BLOB):
                    tree = _copy_missing(repo, git_path(clone, "objects"), commit)
                else:
                    tree = _converted(repo, clone, commit)
        except CommandFailed as error:
            raise BadInput(f"cannot read all the files of {origin}\n{error.stderr}") from None
        repo.remember(commit, tree)
    return tree


def _fetch_missing(repo: Repo, clone: Path, commit: str, progress: Progress) -> None:
    """git would fetch them by itself, but with one request for each."""
    if not (remote := _promisor(clone)):
        return
    ask(clone, "ls-tree", "-r", "-d", commit)  # This brings the directories, if it lacks those too.
    options = "--objects", "--no-object-names", "--missing=print"
    rows = ask(clone, "rev-list", *options, f"{commit}^{{tree}}").split()
    if missing := {row[1:] for row in rows if row.startswith("?")} - _present(repo):
        fetch = "-c", "fetch.negotiationAlgorithm=noop", "fetch", "--filter=blob:none", "--stdin"
        no_more = "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"
        try:
            with progress.step(f"fetching {len(missing)} files from {remote}"):
                ask(clone, *fetch, *no_more, "--", remote, stdin="\n".join(missing).encode())
        except CommandFailed as error:
            problem = f"{clone} is a partial clone, and cannot fetch the files that it lacks"
            raise HostError(f"{problem}\n{error.stderr}") from None


def _promisor(clone: Path) -> str | None:
    """Return the remote from which a partial clone fetches."""
    config = ask(clone, "config", "--list")
    found = re.search(
        r"(?m)^(?:remote\.(.+)\.promisor=true|extensions\.partialclone=(.+))$", config
    )
    return found and (found[1] or found[2])


def _present(repo: Repo) -> set[str]:
    listing = "--batch-all-objects", "--batch-check=%(objectname)", "--unordered"
    return set(repo.git("cat-file", *listing).split())


def _copy_missing(repo: Repo, objects: Path, commit: str) -> str:
    def with_clone(*arguments: str | Path, stdin: str = "") -> str:
        return repo.git(*arguments, stdin=stdin.encode(), env=borrowing(objects), as_user=True)

    tree = with_clone("rev-parse", "--verify", f"{commit}^{{tree}}")
    needed = with_clone("rev-list", "--objects", "--no-object-names", tree).split()
    present = _present(repo)
    if missing := "".join(f"{id}\n" for id in needed if id not in present):
        # With no window, git copies the compressed bytes and searches for no deltas.
        with_clone("pack-objects", "--window=0", repo.objects / "pack/pack", stdin=missing)
    return tree


def _converted(repo: Repo, clone: Path, commit: str) -> str:
    """Take a commit of a SHA-256 clone, whose objects our repository cannot share."""
    listing = ask(clone, "ls-tree", "-rz", commit)
    files, rows = re.findall(r"(\d+) blob (\w+)\t([^\0]+)", listing), list[str]()
    for first in range(0, len(files), FILES_AT_ONCE):
        some = files[first : first + FILES_AT_ONCE]
        wanted = "".join(f"{id}\n" for _, id, _ in some).encode()
        batch = ask(clone, "cat-file", "--batch=blob\nmark :1\ndata %(objectsize)", stdin=wanted)
        pieces, stream, at = list[bytes](), os.fsencode(batch), 0
        for _ in some:  # git fast-import says the id of each, if it is asked after it.
            header = re.compile(rb"blob\nmark :1\ndata (\d+)\n").match(stream, at)
            assert header
            pieces += stream[at : (at := header.end() + int(header[1]) + 1)], b"get-mark :1\n"
        ids = repo.git("fast-import", "--quiet", stdin=b"".join(pieces)).split()
        rows += (f"{mode} {id}\t{path}" for (mode, _, path), id in zip(some, ids, strict=True))
    return repo.edited(repo.git("mktree"), rows=rows)
