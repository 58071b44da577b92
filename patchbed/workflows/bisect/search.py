"""Trying the commits that `git bisect` picks: build each, run a suite, and read the report."""

from dataclasses import dataclass

from patchbed import cache
from patchbed.errors import BadInput, CheckFailed
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.run import verdict
from patchbed.run.report import Outcome, Report
from patchbed.run.runner import Runner
from patchbed.run.suite import Suite
from patchbed.source import bisection
from patchbed.source.bisection import Mark
from patchbed.workflows.bisect.history import History

CANNOT_TELL = 125  # a command's status, as for `git bisect run`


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


def run(
    history: History,
    builder: Builder,
    target: Target,
    runner: Runner,
    suite: Suite,
    *,
    skip_unbootable: bool = False,
) -> Found:
    steps: list[Step] = []
    target = target.with_files(suite.config)

    with bisection.start(history.git_dir, history.good, history.bad) as search:

        def describe(commit: str) -> Commit:
            return Commit(history.names.get(commit, commit[:12]), search.subject(commit))

        @cache.scope()
        def attempt(commit: str) -> Step:
            described = describe(commit)
            builder.progress.say(f"trying {described}")
            trial = runner.labelled(described.name.replace("/", "-of-"))
            try:
                report = trial.run(suite, builder.build(target, history.tree_at(commit)))
            except (BuildFailed, BadInput) as error:
                if commit in (history.good, history.bad):
                    raise
                mark, reason = Mark.SKIP, _why_not_tried(error)
            else:
                mark, reason = mark_of(report, skip_unbootable=skip_unbootable)
                if trial.results:
                    log = "".join(test.log for test in report.tests)
                    (trial.results / "output.log").write_text(log, encoding="utf-8")
            finally:
                runner.stop()
            builder.progress.say(f"{mark}: {reason}")
            steps.append(Step(described, mark, reason))
            return steps[-1]

        for end, claim in (history.bad, Mark.BAD), (history.good, Mark.GOOD):
            if (step := attempt(end)).mark != claim:
                raise CheckFailed(f"{step.commit} should be {claim}, but {step.reason}")
        while commit := search.next_commit():
            search.mark(commit, attempt(commit).mark)
        return Found(list(map(describe, search.suspects())), steps)


def mark_of(report: Report, *, skip_unbootable: bool) -> tuple[Mark, str]:
    """What a report means to git, and why."""
    if report.boot.outcome.bad:
        return Mark.SKIP if skip_unbootable else Mark.BAD, f"at boot, {report.boot.reason}"
    worst, result = report.worst, verdict.of(report)
    if worst.outcome > Outcome.UNBUILT:
        return Mark.BAD, worst.reason if worst.exit_status else f"{worst.name}: {worst.reason}"
    return Mark.GOOD if result.ok else Mark.SKIP, result.summary


def _why_not_tried(error: BuildFailed | BadInput) -> str:
    if not isinstance(error, BuildFailed):
        return error.summary
    lines = error.error.splitlines() or [""]
    return f"it does not build: {next((line for line in lines if 'error' in line), lines[0])}"
