"""Trying the commits that `git bisect` picks: build each, run a suite, and read the report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput, CheckFailed
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.runs import compare, verdict
from patchbed.runs.comparison import Comparison
from patchbed.runs.report import Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.runs.tally import SOME_RUNS
from patchbed.runs.verdict import Verdict
from patchbed.source import bisection
from patchbed.source.bisection import Mark
from patchbed.workflows.bisect.failure import Failure, described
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
    verdict: Verdict
    image: Path  # of the last suspect's kernel


def run(
    history: History,
    builder: Builder,
    target: Target,
    runner: Runner,
    suite: Suite,
    *,
    skip_unbootable: bool = False,
) -> Found:
    """Find the commit with which the bad end's failure begins, and check that answer again."""
    with bisection.start(history.git_dir, history.good, history.bad) as whole:
        target = target.with_files(suite.config)
        search = _Search(history, builder, target, runner, suite, skip_unbootable, whole.subject)
        return search.run()


@dataclass
class _Search:
    history: History
    builder: Builder
    target: Target
    runner: Runner
    suite: Suite
    skip_unbootable: bool
    subject: Callable[[str], str]
    steps: list[Step] = field(default_factory=list)

    def run(self) -> Found:
        failure, bad = self._check_ends(), self.history.bad
        while True:
            suspects, good = self._narrow(failure, bad)
            names = list(map(self._describe, suspects))
            self.builder.progress.say(f"checking {names[-1]} against {self._describe(good)}")
            with cache.scope():
                kernel = self._build(suspects[-1])
                compared = self._compare(failure, good, suspects[-1], kernel)
            if compared and failure.begins_in(compared):
                return Found(names, self.steps, _verdict(names), kernel.image)
            if not compared or good == self.history.good or not failure.precedes(compared):
                why = f"the failure comes and goes, so it is not certain that {names[-1]} brings it"
                return Found(names, self.steps, Verdict(CheckFailed.status, why), kernel.image)
            self._note(bad := good, Mark.BAD, "it fails too, and had passed only by chance")

    @cache.scope()
    def _check_ends(self) -> Failure:
        """Raise CheckFailed unless both ends behave as the user claims."""
        first, last = self.history.good, self.history.bad

        def refuse(commit: str, claim: Mark, report: Report) -> CheckFailed:
            return CheckFailed(
                f"{self._describe(commit)} should be {claim}, but {_summary(report)}"
            )

        bad = self._try(last)
        if bad.worst.outcome <= Outcome.UNBUILT or self._steps_over(bad):
            raise refuse(last, Mark.BAD, bad)
        self._note(last, Mark.BAD, _summary(bad))
        good = self._try(first)
        failure = Failure.between(good, bad)
        ran = any(leaf.outcome not in (Outcome.SKIPPED, Outcome.UNBUILT) for leaf in good.tests)
        if not (failure.rows and ran) or self._steps_over(good):
            raise refuse(first, Mark.GOOD, good)
        self._note(first, *failure.mark(good))
        return failure

    def _narrow(self, failure: Failure, bad: str) -> tuple[list[str], str]:
        """Return the suspects up to `bad`, and the last commit that was found good."""
        good = self.history.good
        with bisection.start(self.history.git_dir, good, bad) as search:
            while commit := search.next_commit():
                mark, reason = self._mark(failure, commit)
                self._note(commit, mark, reason)
                search.mark(commit, mark)
                good = commit if mark is Mark.GOOD else good
            return search.suspects(), good

    @cache.scope()
    def _mark(self, failure: Failure, commit: str) -> tuple[Mark, str]:
        try:
            report = self._try(commit)
        except (BuildFailed, BadInput) as error:
            return Mark.SKIP, _why_not_tried(error)
        return (Mark.SKIP, _summary(report)) if self._steps_over(report) else failure.mark(report)

    def _compare(self, failure: Failure, good: str, bad: str, kernel: Build) -> Comparison | None:
        """Run both commits until the counts tell. Return None if the failure does not come back."""
        runner = self.runner.labelled(f"{self._label(bad)}-again")
        try:
            for _ in range(SOME_RUNS):
                report = runner.run(self.suite, kernel)
                if failure.mark(report)[0] is Mark.BAD:
                    return compare.against(runner, self.suite, self._build(good), report)
                runner.stop()
            return None
        finally:
            runner.stop()

    def _try(self, commit: str) -> Report:
        self.builder.progress.say(f"trying {self._describe(commit)}")
        runner = self.runner.labelled(self._label(commit))
        try:
            report = runner.run(self.suite, self._build(commit))
        finally:
            runner.stop()
        if runner.results:
            log = "".join(test.log for test in report.tests)
            (runner.results / "output.log").write_text(log, encoding="utf-8")
        return report

    def _build(self, commit: str) -> Build:
        return self.builder.build(self.target, self.history.tree_at(commit))

    def _steps_over(self, report: Report) -> bool:
        return self.skip_unbootable and report.boot.outcome.bad

    def _note(self, commit: str, mark: Mark, reason: str) -> None:
        self.builder.progress.say(f"{mark}: {reason}")
        self.steps.append(Step(self._describe(commit), mark, reason))

    def _describe(self, commit: str) -> Commit:
        return Commit(self.history.names.get(commit, commit[:12]), self.subject(commit))

    def _label(self, commit: str) -> str:
        return self._describe(commit).name.replace("/", "-of-")


def _summary(report: Report) -> str:
    worst = report.worst
    return described(worst) if worst.outcome > Outcome.UNBUILT else verdict.of(report).summary


def _verdict(suspects: list[Commit]) -> Verdict:
    if len(suspects) == 1:
        return Verdict(0, f"the first bad commit is {suspects[0]}")
    why = "the first bad commit is one of these. The others could not be tried"
    return Verdict(CheckFailed.status, why)


def _why_not_tried(error: BuildFailed | BadInput) -> str:
    if not isinstance(error, BuildFailed):
        return error.summary
    lines = error.error.splitlines() or [""]
    return f"it does not build: {next((line for line in lines if 'error' in line), lines[0])}"
