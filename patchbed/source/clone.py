"""Taking one commit's files from a clone of the user's. Its history is read in place.

The clone's objects are borrowed only for as long as it takes to copy those files that the cache
lacks. A lasting loan would break when the user rebases and runs `git gc`. It would also write to
the clone: git touches a borrowed pack in place of storing an object that the pack already has.
"""

from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source.repo import Repo, borrowing, git_path


def take(repo: Repo, clone: Path, commit: str, origin: str, progress: Progress) -> str:
    """The id of the commit's tree, all of which is then in `repo`."""
    if tree := repo.recall(commit):
        return tree
    repo.create(progress)
    with cache.locked(repo.path / "copying", progress):
        repo.delete_partial_packs()
        try:
            with progress.step(f"reading {origin}"):
                tree = _copy_missing(repo, git_path(clone, "objects"), commit)
        except CommandFailed as error:
            raise BadInput(
                f"cannot read all the files of {origin}. If {clone} is a partial clone, check "
                f"that commit out once, so that git fetches them.\n{error.stderr}"
            ) from None
        repo.remember(commit, tree)
    return tree


def _copy_missing(repo: Repo, objects: Path, commit: str) -> str:
    def with_clone(*arguments: str | Path, stdin: str = "") -> str:
        return repo.git(*arguments, stdin=stdin.encode(), env=borrowing(objects), as_user=True)

    tree = with_clone("rev-parse", "--verify", f"{commit}^{{tree}}")
    needed = with_clone("rev-list", "--objects", "--no-object-names", tree).split()
    listing = "--batch-all-objects", "--batch-check=%(objectname)", "--unordered"
    present = set(repo.git("cat-file", *listing).split())
    if missing := "".join(f"{id}\n" for id in needed if id not in present):
        # With no window, git copies the compressed bytes and searches for no deltas.
        with_clone("pack-objects", "--window=0", repo.objects / "pack/pack", stdin=missing)
    return tree
