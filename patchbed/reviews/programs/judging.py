"""What the checks of programs share: build until each changed file is read, and compare."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchbed.reviews import kinds
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Blocked
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.programs import building, finding, messages
from patchbed.reviews.programs.building import Job, Outcome
from patchbed.reviews.programs.changes import Changes, plain
from patchbed.reviews.results import Culprit, Finding, Result, counted

MOST_ERRORS = 5  # in a result. Later ones mostly follow from the first.


class ProgramCheck(Check[Patch]):
    stage = Stage.VARIANTS
    tools = ("make", "gcc")
    subject: str  # for the plan

    @abstractmethod
    def jobs(self, file: str, changes: Changes, context: Context) -> Iterator[Job]:
        """Yield the jobs that may compile a file. They are run until one does."""

    def why(self, patch: Patch, plan: Plan) -> str | None:
        changes = Changes(patch, self.name)
        return f"it changes {self.subject}" if changes.files or changes.gone else None

    def reads(self, patch: Patch, file: str) -> bool:
        return kinds.program_check(patch, file) == self.name

    def run(self, patch: Patch, context: Context) -> Result:
        changes = Changes(patch, self.name)
        trial = _Trial(changes, context)
        for file in (*changes.files, *changes.gone):
            if trial.errors or file in trial.read:
                continue
            for job in self.jobs(file, changes, context):
                trial.build(job)
                if trial.errors or file in trial.read or file in changes.gone:
                    break
        unread = plain(file for file in changes.files if file not in trial.read)
        if not trial.errors and (left := [file for file in unread if file.endswith((".c", ".h"))]):
            trial.compile_alone(left)
        result = trial.result()
        return replace(result, command="\n".join(trial.commands)) if result.findings else result


@dataclass
class _Trial:
    """The builds of one patch so far."""

    changes: Changes
    context: Context
    read: dict[str, set[int]] = field(default_factory=dict)
    built: list[str] = field(default_factory=list)  # the names of the jobs that read something
    errors: list[Finding] = field(default_factory=list)  # that the patch brings
    warnings: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)  # new errors that may not be its fault
    old_errors: list[Finding] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # of the jobs that have found something
    _done: set[Job] = field(default_factory=set)

    def build(self, job: Job) -> None:
        if job in self._done:
            return
        self._done.add(job)
        after = self._run(job)
        before = self._run(job, before=True) if after.error or self._findings(job, after) else after
        old, now = self._findings(job, before), self._findings(job, after)
        self.warnings += messages.warnings(new := diagnostics.not_among(old, now))
        self.commands += job.recipe if new or (after.error and not before.error) else []
        if after.error:
            errors = diagnostics.errors(now) or [Finding(after.error)]
            new = diagnostics.errors(new) or ([] if before.error else errors)
            # kbuild has no rule for what this host's architecture cannot configure.
            absent = {f"No rule to make target '{goal}'" for goal in itertools.chain(*job.commands)}
            new = [error for error in new if error.text not in absent]
            self.old_errors += [error for error in errors if error not in new]
            for error in new:
                # Where the build stopped before too, the patch may only have let it get further.
                is_sure = not before.error or error.file in self.changes.files
                is_sure = is_sure and not self._blames_host(error)
                (self.errors if is_sure else self.doubts).append(error)
        self._take(job, after)

    def compile_alone(self, files: Sequence[str]) -> None:
        """The flags are a guess, so an error counts only in a file that compiled so before."""
        job = finding.alone(files, self.changes, self.context)
        self._take(job, after := self._run(job))
        errors = diagnostics.errors(self._findings(job, after))
        if errors := [one for one in errors if one.file in files and one.file not in self.read]:
            before = self._run(job, before=True)
            self.errors += (
                error
                for error in errors
                if error.file in before.read and not messages.ABSENT_HEADER.search(error.text)
            )

    def result(self) -> Result:
        patch, context = self.changes.patch, self.context
        if self.errors:
            if not (errors := context.unreported(patch, self.errors, "build")):
                raise Blocked(patch)
            return Result.failed("it does not build", list(dict.fromkeys(errors))[:MOST_ERRORS])
        if self.doubts:
            is_hosts = any(map(self._blames_host, self.doubts))
            why = "this host may lack what it needs" if is_hosts else "nor did it before the patch"
            reason, at_fault = f"it does not build, but {why}", Culprit.HOST if is_hosts else None
            return Result.not_run(reason, self.doubts[:MOST_ERRORS], at_fault=at_fault)
        if (gaps := list(self._gaps())) or (self.old_errors and not self.built):
            return self._incomplete(gaps)
        if not self.built:
            return Result.moot("no program that is left had the deleted files")
        what = f"built {' and '.join(dict.fromkeys(self.built))}"
        if warnings := context.unreported(patch, list(dict.fromkeys(self.warnings)), "warnings"):
            result = Result.warned(f"{what}: {counted(len(warnings), 'new warning')}", warnings)
        else:
            result = Result.passed(f"{what}: no new error or warning")
        return result.having_read(self.changes.files)

    def _incomplete(self, gaps: list[Finding]) -> Result:
        is_all_read = self.built and self.read.keys() >= {*self.changes.files}
        if is_all_read or not (old := self.old_errors[:1]):
            reason = "some of its changes are in no build on this host"
            return Result.not_run(reason, [*gaps, *self.warnings])
        self.context.require_no_failure(self.changes.check, "build", up_to=self.changes.patch)
        is_bases = old[0].file and not self._blames_host(old[0])
        reason = "the build stops before its changes, as it does without the patch"
        at_fault = Culprit.BASE if is_bases else Culprit.HOST
        return Result.not_run(reason, [*gaps, *old], at_fault=at_fault)

    def _gaps(self) -> Iterator[Finding]:
        for file in self.changes.files:
            if file not in self.read:
                yield Finding("not compiled: no build got through this file", file)
                continue
            for branch, lines in self.changes.branches.get(file, {}).items():
                if self.read[file].isdisjoint(branch.lines):
                    why = f"the preprocessor drops the code under #if {branch.conditions[-1]}"
                    yield Finding(f"not compiled: {why}", file, lines[0])

    def _take(self, job: Job, outcome: Outcome) -> None:
        # A Makefile is more than its syntax, so it counts only if its build came to an end.
        files = [f for f in outcome.read if not (outcome.error and kinds.MAKEFILE.matches(f))]
        for file in files:
            self.read.setdefault(file, set()).update(outcome.read[file])
        if files or (self.changes.gone and not outcome.error):
            self.built.append(f"a part of {job.name}" if outcome.error else job.name)

    def _run(self, job: Job, *, before: bool = False) -> Outcome:
        patch, context = self.changes.patch, self.context
        tree, other = (patch.before, patch.after) if before else (patch.after, patch.before)
        if job.folder and not tree.repo.entries(tree.id, [f"{job.folder}/Makefile"]):
            return Outcome()
        context.progress.say(f"building {job.name} {'before' if before else 'for'} {patch.label}")
        return building.run(context, job, tree, other=other, files=self.changes.files)

    def _findings(self, job: Job, outcome: Outcome) -> list[Finding]:
        return messages.parse(outcome.printed, job.folder, self.changes.tree)

    def _blames_host(self, error: Finding) -> bool:
        patch = self.changes.patch
        lines = patch.read(error.file).split("\n") if error.file in self.changes.tree else []
        line = "".join(lines[error.line - 1 : error.line])
        return messages.blames_host(error, [*self.changes.tree, *self.changes.gone], line)
