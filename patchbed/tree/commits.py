"""A series as git commits. The same patches on the same tree always give the same ids."""

from collections.abc import Iterable, Iterator

from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.tree import patch
from patchbed.tree.patch import Patch
from patchbed.tree.repo import Repo
from patchbed.tree.series import Series

OURS = {"NAME": "patchbed", "EMAIL": "patchbed@invalid", "DATE": "@0 +0000"}
COMMITTER = {f"GIT_COMMITTER_{key}": value for key, value in OURS.items()}


def patches(repo: Repo, series: Series, base: str) -> list[Patch]:
    return [one for path in series.patches(base) for one in patch.read(repo, path)]


def root(repo: Repo, tree: str, message: str) -> str:
    """A commit with no parent, for a series to stand on."""
    author = {f"GIT_AUTHOR_{key}": value for key, value in OURS.items()}
    return repo.git("commit-tree", "-m", message, tree, env=author | COMMITTER)


def chain(repo: Repo, parent: str, series: Iterable[Patch], *, onto: str) -> Iterator[str]:
    """A commit for each patch, until one raises Conflict. This takes the scratch index."""
    repo.git("read-tree", parent, index="scratch")
    for one in series:
        patch.apply(repo, one.diff, name=one.path, onto=onto)
        tree = repo.git("write-tree", index="scratch")
        author = {"NAME": one.author, "EMAIL": one.email, "DATE": one.date}
        env = {f"GIT_AUTHOR_{key}": value for key, value in author.items()} | COMMITTER
        try:
            parent = repo.git("commit-tree", "-p", parent, tree, stdin=one.message, env=env)
        except CommandFailed as error:
            raise BadInput(f"{one.path} cannot be made a commit: {error.stderr}") from None
        yield parent


def tree_of(repo: Repo, commit: str) -> str:
    return repo.git("rev-parse", f"{commit}^{{tree}}")
