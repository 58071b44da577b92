"""Driving `git bisect`, in a repository that only borrows the history."""

import enum
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from patchbed.bisect.history import History
from patchbed.errors import BadInput, CheckFailed
from patchbed.kernel.build import Builder
from patchbed.kernel.image import Kernel
from patchbed.kernel.kbuild import BuildFailed
from patchbed.process import CommandFailed
from patchbed.tree.repo import Repo

ONLY_SKIPPED_LEFT = 2  # git bisect's exit status


class Mark(enum.StrEnum):
    """As git has them."""

    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"


Verdict = tuple[Mark, str]  # and why
Judge = Callable[[Kernel, str], Verdict]  # It keeps its evidence under a label.


@dataclass(frozen=True)
class Commit:
    name: str  # 3/5 for a patch, or else an abbreviated id
    subject: str

    def __str__(self) -> str:
        return f"{self.name} {self.subject}"


@dataclass(frozen=True)
class Step:
    commit: Commit
    mark: Mark
    reason: str


@dataclass(frozen=True)
class Found:
    suspects: list[Commit]  # oldest first. Several, if those before the last could not be tried.
    steps: list[Step]


def run(history: History, builder: Builder, judge: Judge) -> Found:
    with tempfile.TemporaryDirectory() as folder:
        repo, steps = _borrow(history.git_dir, Path(folder)), list[Step]()

        def describe(commit: str) -> Commit:
            subject = repo.git("log", "-1", "--format=%s", commit)
            return Commit(history.names.get(commit, commit[:12]), subject)

        def attempt(commit: str) -> Step:
            described = describe(commit)
            builder.progress.say(f"trying {described}")
            try:
                kernel = builder.build(history.tree_at(commit))
            except (BuildFailed, BadInput) as error:
                if commit in (history.good, history.bad):
                    raise
                mark, reason = Mark.SKIP, _why_not_built(error)
            else:
                mark, reason = judge(kernel, described.name.replace("/", "-of-"))
            builder.progress.say(f"{mark}: {reason}")
            steps.append(Step(described, mark, reason))
            return steps[-1]

        for end, claim in (history.bad, Mark.BAD), (history.good, Mark.GOOD):
            if (step := attempt(end)).mark != claim:
                raise CheckFailed(f"{step.commit} should be {claim}, but {step.reason}")

        repo.git("update-ref", "HEAD", history.bad)  # git wants somewhere to come back to.
        repo.git("bisect", "start", "--no-checkout", history.bad, history.good, "--")
        tried = {history.good, history.bad}
        while (commit := repo.git("rev-parse", "BISECT_HEAD")) not in tried:
            tried.add(commit)
            mark = attempt(commit).mark
            try:
                repo.git("bisect", mark, commit)
            except CommandFailed as error:
                if error.returncode != ONLY_SKIPPED_LEFT:
                    raise CheckFailed(f"git bisect gave up: {error.stderr}") from None
        left = repo.git("rev-list", "--reverse", "bisect/bad", "--not", "--glob=refs/bisect/good-*")
        return Found(list(map(describe, left.split())), steps)


def _borrow(git_dir: Path, folder: Path) -> Repo:
    repo = Repo(folder)
    repo.checkout.mkdir()
    repo.git("init", "--quiet", "--template=")
    (repo.git_dir / "objects/info/alternates").write_text(f"{git_dir / 'objects'}\n")
    if (git_dir / "shallow").exists():
        shutil.copy(git_dir / "shallow", repo.git_dir)
    return repo


def _why_not_built(error: BuildFailed | BadInput) -> str:
    if not isinstance(error, BuildFailed):
        return str(error).splitlines()[0]
    lines = error.error.splitlines() or [""]
    return f"it does not build: {next((line for line in lines if 'error' in line), lines[0])}"
