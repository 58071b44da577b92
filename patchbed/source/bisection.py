"""`git bisect`, in a temporary repository that borrows the history of another."""

import contextlib
import enum
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from patchbed.errors import BadInput, CheckFailed
from patchbed.process import CommandFailed
from patchbed.source import origin
from patchbed.source.repo import EMPTY_BLOB, Repo, ask

ONLY_SKIPPED_LEFT, BAD_MERGE_BASE = 2, 3  # git bisect's exit statuses


class Mark(enum.StrEnum):
    """What `git bisect` can be told about a commit."""

    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"


class Bisection:
    def __init__(self, repo: Repo, good: str, bad: str) -> None:
        self._repo, self._tried = repo, {good, bad}
        repo.git("update-ref", "HEAD", bad)  # git wants somewhere to come back to.
        repo.git("bisect", "start", "--no-checkout", bad, good, "--")

    def next_commit(self) -> str | None:
        commit = self._repo.git("rev-parse", "BISECT_HEAD")
        return None if commit in self._tried else commit

    def mark(self, commit: str, mark: Mark) -> None:
        self._tried.add(commit)
        try:
            self._repo.git("bisect", mark, commit)
        except CommandFailed as error:
            if error.returncode == BAD_MERGE_BASE:
                problem = f"{commit[:12]}, where the two ends part, is bad already"
                advice = "so the good end has a fix that the bad end lacks"
                raise CheckFailed(f"{problem}, {advice}. Choose an older good end.") from None
            if error.returncode != ONLY_SKIPPED_LEFT:
                raise CheckFailed(f"git bisect gave up: {error.stderr}") from None

    def suspects(self) -> list[str]:
        """The commits that may be the first bad one, oldest first."""
        good = "--glob=refs/bisect/good-*"
        return self._repo.git("rev-list", "--reverse", "bisect/bad", "--not", good).split()

    def subject(self, commit: str) -> str:
        return self._repo.git("log", "-1", "--format=%s", commit)


@contextlib.contextmanager
def start(git_dir: Path, good: str, bad: str) -> Iterator[Bisection]:
    """Search the commits of `git_dir`, which is only read."""
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo(Path(folder))
        repo.checkout.mkdir()
        hashes = "sha1" if len(bad) == len(EMPTY_BLOB) else "sha256"
        repo.git("init", "--quiet", "--template=", f"--object-format={hashes}")
        (repo.git_dir / "objects/info/alternates").write_text(f"{git_dir / 'objects'}\n")
        if (git_dir / "shallow").exists():
            shutil.copy(git_dir / "shallow", repo.git_dir)
        yield Bisection(repo, good, bad)


def resolve_range(clone: Path, good: str, bad: str) -> tuple[Path, str, str]:
    """A clone's git folder, and the commits that two of its refs name."""
    first, last = origin.resolve(clone, good), origin.resolve(clone, bad)
    if first == last:
        raise BadInput(f"--good {good} and --bad {bad} are the same commit")
    try:
        common = ask(clone, "merge-base", first, last).strip()
    except CommandFailed:
        raise BadInput(f"--good {good} and --bad {bad} have no history in common") from None
    if common == last:
        raise BadInput(f"--bad {bad} is an ancestor of --good {good}. Are they swapped?")
    git_dir = clone / ask(clone, "rev-parse", "--git-common-dir").removesuffix("\n")
    return git_dir, first, last
