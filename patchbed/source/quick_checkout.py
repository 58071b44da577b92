"""Checking out an edit by writing its files alone, and looking at all the others meanwhile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from patchbed import background
from patchbed.process import CommandFailed
from patchbed.source import partial_index
from patchbed.source.repo import Repo

MOST_FILES = 100


class Altered(Exception):
    """Something had changed a file in the cache's checkout, so it was not the tree."""


def edited_files(repo: Repo, tree: str) -> list[str]:
    """The files in which a tree differs from the checkout, if only their content does."""
    changes = repo.differences(held, tree) if (held := repo.checked_out) else []
    only_content = all(one.old_mode == one.new_mode and not one.is_link for one in changes)
    return [one.path for one in changes] if only_content and len(changes) <= MOST_FILES else []


@contextmanager
def of(repo: Repo, tree: str, edited: list[str], *, undo: Callable[[], None]) -> Iterator[None]:
    """The caller must hold the repository's lock. `undo` must discard all that the block has made.

    It is called if the checkout turns out to be Altered, however the block has ended.
    """

    def verify() -> None:
        rows = (f"{entry.replace(' ', ',')},{path}" for path, entry in index.at_first.items())
        new = (word for row in rows for word in ("--cacheinfo", row))
        try:
            repo.git("update-index", *new, "--refresh")
        except CommandFailed:
            return
        repo.end_checkout(tree)

    repo.begin_checkout(tree)
    with partial_index.of(repo, tree, edited) as index:
        repo.git("checkout-index", "--force", "--all", index=index.file)
    with background.doing(verify) as verified:
        interrupted = False
        try:
            yield
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            try:
                verified()
            finally:
                if is_altered := repo.checked_out != tree:
                    undo()
            if is_altered and not interrupted:
                raise Altered
