"""What checks pull from: tools, compiled patches, kernels and guests. Each is made once.

What cannot be had raises an exception, and obstacles.attempt() turns that into "not run".
"""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from patchbed import cache, doctor, process, sandbox
from patchbed.errors import BadInput, Error
from patchbed.guest import boot_flags, checkers, kernel_log
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.estimate import Estimator
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.progress import Progress
from patchbed.reviews import configuring, journal, tools
from patchbed.reviews.check import Stage
from patchbed.reviews.compiling import diagnostics, evidence
from patchbed.reviews.compiling.evidence import Evidence
from patchbed.reviews.obstacles import Blocked, Unavailable, UsersMistake
from patchbed.reviews.patches import Patch, Submission, in_kernel
from patchbed.reviews.plan import APART, Plan
from patchbed.reviews.results import Culprit, Finding, Passing, Result, Status
from patchbed.reviews.testing import gcov
from patchbed.runs.journal import Journal
from patchbed.runs.report import Report
from patchbed.runs.results import CONSOLE
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.source.tree import Tree
from patchbed.workspace import Workspace

EVIDENCE = "evidence"  # a folder among the results
ALL_REPORTED = "the kernel has reported a fault of each patch already"

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def _once(
    method: Callable[Concatenate["Context", Arguments], Value],
) -> Callable[Concatenate["Context", Arguments], Value]:
    """Remember what a method returned, or the error that it raised."""

    @functools.wraps(method)
    def remembered(self: "Context", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if (key := (method, args)) not in self._memo:
            try:
                self._memo[key] = method(self, *args, **kwargs), None
            except (Error, Unavailable) as error:
                self._memo[key] = None, error
        value, raised = self._memo[key]
        if raised:
            raise raised
        return value  # type: ignore[no-any-return]

    return remembered


@dataclass(eq=False)
class Context:
    plan: Plan
    workspace: Workspace
    builder: Builder
    _runner: Runner
    results: list[Result] = field(default_factory=list)  # so far
    _memo: dict[Hashable, tuple[Any, Exception | None]] = field(default_factory=dict)
    _narrowed_from: Patch | None = None  # the first that goes without the options of later ones

    @property
    def submission(self) -> Submission:
        return self.plan.submission

    @property
    def progress(self) -> Progress:
        return self.builder.progress

    @_once
    def once(self, work: Callable[..., Any], *arguments: Hashable) -> Any:
        """Return work(self, *arguments), which several checks may ask for."""
        return work(self, *arguments)

    @_once
    def require_tool(self, name: str) -> None:
        tools.require(name, self.submission.whole.after.trust)

    def run_in(self, tree: Tree, command: process.Command, *, stdin: str = "") -> tuple[int, str]:
        """Run a program at the top of a tree, and return its status and all that it printed.

        For a stranger's tree, that is in the sandbox.
        """
        with tree.repo.locked(self.progress):
            self.builder.check_out(tree)
            return sandbox.attempt(command, cwd=tree.repo.checkout, trust=tree.trust, stdin=stdin)

    @_once
    def configuration(self) -> configuring.Configuration:
        """Return the one config for all of the review's kernels."""
        found = configuring.find(self.plan, self.builder)
        doctor.require(doctor.to_build(found.target.toolchain))
        return found

    def target(self, patch: Patch | None = None) -> Target:
        """Return the target for a patch's tree. An option may not exist until the last patch."""
        configuration = self.configuration()
        if patch and patch.number == patch.total:
            return configuration.target
        if patch and self._narrowed_from and patch.number >= self._narrowed_from.number:
            return configuring.up_to(patch, self.plan, configuration)
        return configuration.target.lenient()

    @property
    def target_name(self) -> str:
        """Such as "x86_64 gcc". It is empty until some check has asked for the configuration."""
        known = (found for found, _ in self._memo.copy().values())
        chosen = next((one for one in known if isinstance(one, configuring.Configuration)), None)
        return f"{chosen.target.arch.name} {chosen.target.toolchain.name}" if chosen else ""

    @_once
    def shared_kernel(self) -> Build:
        """Return the base with no option added, which every review of that base starts from."""
        target, base = configuring.usual(self.plan).shared.lenient(), self.submission.base
        if self._must_build(target, base):
            with contextlib.suppress(BuildFailed, BadInput):  # The build will say why.
                count = Estimator.of(target, base).to_reach(base, self.builder.values(target, base))
                cost = f": about {count} objects, which later reviews of it reuse"
                self.progress.say(f"building the base{cost if count > 1 else ''}")
        return self._base(target, base)

    @_once
    def base_kernel(self) -> Build:
        """Return the base with the series' config."""
        target, base = self.target(), self.submission.base
        if self._must_build(target, base):
            self.progress.say("building the base, with the series' config")
            if self._is_near_base():  # The series' object tree has compiled the added options.
                base = dataclasses.replace(base, trust=self.submission.whole.after.trust)
        return self._base(target, base)

    def _must_build(self, target: Target, tree: Tree) -> bool:
        doctor.require(doctor.to_build(target.toolchain))
        return not self.builder.has_built(target, tree)

    def _is_near_base(self) -> bool:
        """Tell whether the series has been built, and differs from the base in few objects."""
        is_built = any(isinstance(found, Evidence) for found, _ in self._memo.copy().values())
        files = (change.path or change.old_path for change in self.submission.whole.changes)
        return is_built and all(in_kernel([file], ".c") or APART.fullmatch(file) for file in files)

    def _base(self, target: Target, tree: Tree) -> Build:
        try:
            return self.builder.build(target, tree)
        except BuildFailed as failure:
            raise _build_failure(failure, "the base does not build", Culprit.BASE) from None

    @_once
    def compiled(self, patch: Patch) -> Evidence:
        """Build a patch's tree with no later patch, and return what the compilers made of it."""
        if not patch.commit:
            raise self.unapplied()
        previous = self.submission.patches[patch.number - 2] if patch.number > 1 else None
        earlier = None
        try:  # In order, so that each build goes on from the objects of the last.
            previous and self.compiled(previous)
        except (Error, Unavailable) as error:
            earlier = error
        self.progress.say(f"building patch {patch.label}: {patch.subject}")
        built = None if earlier else previous
        while True:
            try:
                return evidence.of(patch, self.builder, self.target(patch))
            except (BuildFailed, BadInput) as error:
                blamed = self._blamed(patch, error, built, earlier)
            if not (blamed.result.at_fault is Culprit.BASE and self._narrow(patch)):
                raise blamed

    def _narrow(self, patch: Patch) -> bool:
        """Build without the options of later patches from here on, and tell if that is a change.

        A later patch may mend code that does not build, and that only its own options turn on.
        """
        before = self.target(patch)
        self._narrowed_from = self._narrowed_from or patch
        if is_change := self.target(patch) != before:
            self.progress.say("building again, without the options of later patches")
        return is_change

    @_once
    def kernel(self, patch: Patch) -> Build:
        self.compiled(patch)
        return self.builder.build(self.target(patch), patch.after)

    @_once
    def runner(self) -> Runner:
        """Whoever wrote the series, its guests reach neither the network nor the user's files."""
        trust, arch = self.submission.whole.after.trust, self.target().arch.name
        settings = boot_flags.apply(
            Workspace(self.workspace.root), self._runner.settings, arch, trust
        ).isolated()
        if patches := self.building():
            settings = checkers.allowing_for(self.kernel(patches[-1]), settings)
        if modules := ",".join(self.modules()):
            self.progress.say(f"each boot loads {modules}")
            append = f"{settings.append} modules_load={modules}".lstrip()
            patience = 3 * settings.boot_timeout  # A module may test itself as it is loaded.
            settings = dataclasses.replace(settings, append=append, boot_timeout=patience)
        return dataclasses.replace(self._runner, settings=settings)

    @property
    def results_folder(self) -> Path:
        """It has a subfolder for each run in a guest."""
        assert self._runner.results
        return self._runner.results

    def keep(self, kind: str, text: str) -> str:
        """Save a config or a log among the results, and return its name there."""
        if not text:
            return ""
        file = self.results_folder / EVIDENCE / f"{cache.digest(text)[:8]}.{kind}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.fsencode(text.removesuffix("\n") + "\n"))
        return f"{EVIDENCE}/{file.name}"

    def has_run_guests(self) -> bool:
        """Tell whether the kernel of the whole series exists, and some guest has been started."""
        started = any(self.results_folder.glob(f"*/{CONSOLE}"))
        return started and self.submission.patches[-1] in self.building()

    def journal(self, label: str) -> Journal:
        """Return a journal for one run of a suite, which goes on if the review was cut short."""
        return Journal() if self._runner.settings.leaks else journal.of_run(self.workspace, label)

    def modules(self) -> list[str]:
        """Return the names of the modules that have the series' code."""
        return sorted({name for one in self.building() for name in self.compiled(one).modules})

    def building(self) -> list[Patch]:
        """Return the patches whose trees build."""
        found = []
        for patch in self.submission.applied:
            with contextlib.suppress(Error, Unavailable):
                self.compiled(patch)
                found.append(patch)
        return found

    @_once
    def boot(self, patch: Patch) -> Report:
        kernel, is_last = self.kernel(patch), patch.number == patch.total
        self.progress.say("booting the series" if is_last else f"booting patch {patch.label}")
        return self.runner().labelled("boot" if is_last else f"boot-{patch.number}").boot(kernel)

    def booting_kernel(self) -> Build:
        """Return the kernel of the whole series, if tests can be run on it."""
        last = self.submission.patches[-1]
        was_chance = any(one.kernel and one.ok for one in self.results if one.check == "boot")
        if (boot := self.boot(last).boot).outcome.lost and not was_chance:
            self.require_no_failure("boot")
            booted = (one for one in self.results if one.check == "boot" and not one.ok)
            at_fault = next((one.at_fault for one in booted), None)
            raise Unavailable(f"the kernel does not boot: {boot.reason}", at_fault=at_fault)
        return self.kernel(last)

    def failures(self, *checks: str) -> list[Result]:
        return [one for one in self.results if one.check in checks and one.status is Status.FAILED]

    def require_no_failure(self, *checks: str, up_to: Patch | None = None) -> None:
        """Raise Blocked if any of these checks has put a failure on a patch."""
        patches = self.submission.patches[: up_to.number if up_to else None]
        failed = {result.patch for result in self.failures(*checks)}
        if culprits := [patch for patch in patches if patch.number in failed]:
            raise Blocked(culprits[-1])

    def tests_failed(self) -> bool:
        """Tell whether anything has failed in a guest so far."""
        return bool(self._failures_in_guests())

    def is_all_reported(self) -> bool:
        """Tell whether a kernel report has failed each patch, so that no search for one is due."""
        failures = self._failures_in_guests()
        reported = {r.patch for r in failures if any(kernel_log.scan(f.text) for f in r.findings)}
        return bool(reported) and reported.issuperset(self.plan.changing_code)

    def _failures_in_guests(self) -> list[Result]:
        return self.failures(*(task.check for task in self.plan.tasks if task.stage >= Stage.BOOT))

    @_once
    def suite(self, label: str) -> Suite:
        chosen = next(one for one in self.plan.suites if one.label == label)
        return chosen.suite(self.builder, self.base_kernel, self.booting_kernel())

    def passing(self) -> Sequence[tuple[Suite, Passing]]:
        """Return the tests that have passed with the series so far."""
        found = (result.passing for result in self.results if result.passing)
        return [(self.suite(passing.label), passing) for passing in found]

    @_once
    def coverage(self) -> gcov.Coverage:
        kernel, whole = self.booting_kernel(), self.submission.whole
        return gcov.measure(whole, kernel, self.builder, self.runner(), self.passing())

    def unreported(self, patch: Patch, findings: Sequence[Finding], *checks: str) -> list[Finding]:
        """Leave out the findings at whose place in a patch some checks have one already."""
        results = (one for one in self.results if one.patch == patch.number and one.check in checks)
        places = {(old.file, old.line) for one in results for old in one.findings if old.line}
        return [found for found in findings if (found.file, found.line) not in places]

    def stop(self) -> None:
        self._runner.stop()

    def unapplied(self) -> Unavailable:
        """Return what stops a check of a patch that has not been applied."""
        submission = self.submission
        is_bases_fault = submission.below.missing or submission.has_that_patch
        first = submission.patches[len(submission.applied)]
        return Blocked(first, at_fault=Culprit.BASE if is_bases_fault else Culprit.SERIES)

    def _blamed(
        self,
        patch: Patch,
        error: BuildFailed | BadInput,
        built: Patch | None,
        earlier: Exception | None,
    ) -> Unavailable:
        """Return the exception that says whose fault it is that a patch's tree does not build.

        The patch before it, if there is one, has either been `built` or raised `earlier`.
        """
        if isinstance(error, BadInput) and patch.number == patch.total:
            self._require_users_options()
        failure = _build_failure(error, "it does not build", Culprit.SERIES)
        if failure.result.at_fault is Culprit.HOST:
            return failure
        (found,) = findings = failure.result.findings
        target = self.target(patch).lenient()
        if not ((built and self.target(built) == target) or self._base_builds(target)):
            reason = "it does not build, but neither does the base"
            return Unavailable(reason, findings, at_fault=Culprit.BASE)
        if self.submission.below.missing:
            reason = "it does not build, without its prerequisites"
            return Unavailable(reason, findings, at_fault=Culprit.BASE)
        if isinstance(earlier, Blocked):
            is_old = found.text in (old.text for old in earlier.errors)
            if is_old or found.file not in patch.files:
                return Blocked(earlier.by, errors=earlier.errors)
        lines = error.lines if isinstance(error, BuildFailed) else []
        errors = diagnostics.errors(diagnostics.parse(lines))
        found = next((one for one in errors if one == found), found)  # It has more of its context.
        return Blocked(patch, errors=(found, *errors), log=lines)

    def _base_builds(self, target: Target) -> bool:
        with contextlib.suppress(Unavailable):
            is_usual = target == self.target()
            return bool(
                self.base_kernel() if is_usual else self._base(target, self.submission.base)
            )
        return False

    def _require_users_options(self) -> None:
        """Raise UsersMistake if the user's config suits neither tree."""
        submission, refusal = self.submission, None
        users = self.configuration().target.lenient(
            submission.series.fragments(submission.base.base)
        )
        for tree in (submission.base, submission.whole.after):
            try:
                self.builder.values(users, tree)
                return
            except BadInput as error:
                refusal = error
        raise UsersMistake(str(refusal))


def _build_failure(error: BuildFailed | BadInput, reason: str, at_fault: Culprit) -> Unavailable:
    text = error.error if isinstance(error, BuildFailed) else str(error)
    findings: list[Finding] = [diagnostics.first_error(text)]
    if diagnostics.BROKEN_TOOL.search(text):
        return Unavailable("a build tool failed", findings)
    return Unavailable(reason, findings, at_fault=at_fault)
