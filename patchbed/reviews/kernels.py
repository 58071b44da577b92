"""The config of a review, the kernels of its base and its patches, and whose fault a failure is."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

from patchbed import doctor
from patchbed.errors import BadInput, Error
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.estimate import Estimator
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.progress import Progress
from patchbed.reviews import configuring
from patchbed.reviews.compiling import diagnostics, evidence
from patchbed.reviews.compiling.evidence import Evidence
from patchbed.reviews.obstacles import Blocked, Unavailable, UsersMistake
from patchbed.reviews.patches import Patch, Submission, in_kernel
from patchbed.reviews.plan import APART, Plan
from patchbed.reviews.results import Culprit, Finding
from patchbed.source.tree import Tree

Owner = TypeVar("Owner", bound="Kernels")
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def remembered(
    method: Callable[Concatenate[Owner, Arguments], Value],
) -> Callable[Concatenate[Owner, Arguments], Value]:
    """Remember what a method returned, or the error that it raised."""

    @functools.wraps(method)
    def wrapper(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if (key := (method, args)) not in self._memo:
            try:
                self._memo[key] = method(self, *args, **kwargs), None
            except (Error, Unavailable) as error:
                self._memo[key] = None, error
        value, raised = self._memo[key]
        if raised:
            raise raised
        return value  # type: ignore[no-any-return]

    return wrapper


@dataclass(eq=False)
class Kernels:
    plan: Plan
    builder: Builder
    _memo: dict[Hashable, tuple[Any, Exception | None]] = field(default_factory=dict, init=False)
    # The first patch that is built without the options of later ones.
    _narrowed_from: Patch | None = field(default=None, init=False)

    @property
    def submission(self) -> Submission:
        return self.plan.submission

    @property
    def progress(self) -> Progress:
        return self.builder.progress

    @remembered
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

    @remembered
    def shared_kernel(self) -> Build:
        """Return the base with no option added, which every review of that base starts from."""
        target, base = configuring.usual(self.plan).shared.lenient(), self.submission.base
        if self._must_build(target, base):
            with contextlib.suppress(BuildFailed, BadInput):  # The build will say why.
                count = Estimator.of(target, base).to_reach(base, self.builder.values(target, base))
                cost = f": about {count} objects, which later reviews of it reuse"
                self.progress.say(f"building the base{cost if count > 1 else ''}")
        return self._base(target, base)

    @remembered
    def base_kernel(self) -> Build:
        """Return the base with the series' config."""
        target, base = self.target(), self.submission.base
        if self._must_build(target, base):
            self.progress.say("building the base, with the series' config")
            if self._is_near_base():  # The series' object tree has compiled the added options.
                base = dataclasses.replace(base, trust=self.submission.whole.after.trust)
        return self._base(target, base)

    @remembered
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

    @remembered
    def kernel(self, patch: Patch) -> Build:
        self.compiled(patch)
        return self.builder.build(self.target(patch), patch.after)

    def building(self) -> list[Patch]:
        """Return the patches whose trees build."""
        found = []
        for patch in self.submission.applied:
            with contextlib.suppress(Error, Unavailable):
                self.compiled(patch)
                found.append(patch)
        return found

    def modules(self) -> list[str]:
        """Return the names of the modules that have the series' code."""
        return sorted({name for one in self.building() for name in self.compiled(one).modules})

    def unapplied(self) -> Unavailable:
        """Return what stops a check of a patch that has not been applied."""
        submission = self.submission
        is_bases_fault = submission.below.missing or submission.has_that_patch
        first = submission.patches[len(submission.applied)]
        return Blocked(first, at_fault=Culprit.BASE if is_bases_fault else Culprit.SERIES)

    def _narrow(self, patch: Patch) -> bool:
        """Build without the options of later patches from here on, and tell if that is a change.

        A later patch may mend code that does not build, and that only its own options turn on.
        """
        before = self.target(patch)
        self._narrowed_from = self._narrowed_from or patch
        if is_change := self.target(patch) != before:
            self.progress.say("building again, without the options of later patches")
        return is_change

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
