"""A series as git commits. The same patches on the same tree always give the same ids."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from patchbed import process
from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.source import patch
from patchbed.source.patch import Patch
from patchbed.source.repo import CONFIG, UNCONFIGURED, Repo
from patchbed.source.series import Series

OURS = {"NAME": "patchbed", "EMAIL": "patchbed@invalid", "DATE": "@0 +0000"}
COMMITTER = {f"GIT_COMMITTER_{key}": value for key, value in OURS.items()}
AS_PATCHBED = COMMITTER | {f"GIT_AUTHOR_{key}": value for key, value in OURS.items()}


def patches(repo: Repo, series: Series, base: str) -> list[Patch]:
    return [one for file in series.files(base) for one in patch.read(repo, file)]


def root(repo: Repo, tree: str, message: str) -> str:
    """A commit with no parent, to apply a series to."""
    return repo.git("commit-tree", "-m", message, tree, env=AS_PATCHBED)


def chain(repo: Repo, parent: str, series: Iterable[Patch], *, onto: str) -> Iterator[str]:
    """A commit for each patch, until one raises Conflict. This uses the scratch index."""
    repo.git("read-tree", parent, index="scratch")
    for one in series:
        patch.apply(repo, one.diff, name=one.path, onto=onto)
        parent = of_patch(repo, one, repo.git("write-tree", index="scratch"), parent)
        yield parent


def of_patch(repo: Repo, one: Patch, tree: str, parent: str) -> str:
    """A commit of a tree, with a patch's author, date and message."""
    author = {"NAME": one.author, "EMAIL": one.email, "DATE": one.date}
    env = {f"GIT_AUTHOR_{key}": value for key, value in author.items()} | COMMITTER
    try:
        return repo.git("commit-tree", "-p", parent, tree, stdin=one.message, env=env)
    except CommandFailed as error:
        raise BadInput(f"{one.path} cannot be made a commit: {error.stderr}") from None


def commit_folder(folder: Path) -> None:
    """Commit all of a scratch folder to a repository in it, for a script that wants one."""
    env = process.environment() | UNCONFIGURED | AS_PATCHBED
    for command in ("init --template=", "add --all --force", "commit --allow-empty -m headers"):
        process.run(["git", *CONFIG, *command.split()], cwd=folder, env=env)


def tree_of(repo: Repo, commit: str) -> str:
    return repo.git("rev-parse", f"{commit}^{{tree}}")


def diff(repo: Repo, commit: str) -> str:
    """What a commit changes, with renames shown as such."""
    return repo.git("diff", f"{commit}^", commit, strip=False)


def as_mail(repo: Repo, commit: str) -> str:
    return repo.git("format-patch", "-1", "--stdout", commit, strip=False)


def range_diff(repo: Repo, base: str, old: str, new: str) -> str:
    # A short patch that was reworked would otherwise count as another patch.
    options = "--no-color", "--creation-factor=999"
    # The .mailmap in the checkout may be that of any tree.
    return repo.git("-c", "log.mailmap=false", "range-diff", *options, base, old, new)
