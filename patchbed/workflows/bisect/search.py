"""Driving `git bisect`, in a repository that only borrows the history."""

from collections.abc import Callable
from dataclasses import dataclass

from patchbed import cache
from patchbed.build.builder import Builder
from patchbed.build.kernel import Build
from patchbed.build.make import BuildFailed
from patchbed.errors import BadInput, CheckFailed
from patchbed.source import bisection
from patchbed.source.bisection import Mark
from patchbed.workflows.bisect.history import History

Verdict = tuple[Mark, str]  # and why
Judge = Callable[[Build, str], Verdict]  # It keeps its evidence under a label.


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
    with bisection.start(history.git_dir, history.good, history.bad) as search:
        steps = list[Step]()

        def describe(commit: str) -> Commit:
            return Commit(history.names.get(commit, commit[:12]), search.subject(commit))

        @cache.scope()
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

        while commit := search.next_commit():
            search.mark(commit, attempt(commit).mark)
        return Found(list(map(describe, search.suspects())), steps)


def _why_not_built(error: BuildFailed | BadInput) -> str:
    if not isinstance(error, BuildFailed):
        return str(error).splitlines()[0]
    lines = error.error.splitlines() or [""]
    return f"it does not build: {next((line for line in lines if 'error' in line), lines[0])}"
