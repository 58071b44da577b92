"""A review from start to end: find the series, make a plan, run it, and write the reports."""

import contextlib
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from patchbed import arch, cache, doctor, sandbox, steps, suites
from patchbed.errors import BadInput
from patchbed.kbuild import request as building
from patchbed.kbuild import series_base
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.series_base import SeriesBase
from patchbed.kbuild.targets import Target
from patchbed.progress import Progress
from patchbed.reviews import check, engine, patches, plan, verdict
from patchbed.reviews.check import AnyCheck
from patchbed.reviews.context import Context
from patchbed.reviews.journal import Journal
from patchbed.reviews.output import report
from patchbed.reviews.output.preview import Preview
from patchbed.reviews.output.review import Review
from patchbed.reviews.plan import Plan
from patchbed.reviews.testing.chosen import Chosen, Given
from patchbed.runs.runner import Runner
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.repo import REVIEWS, user_identity
from patchbed.suites.command import Command
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.suites.user_code import UserCode
from patchbed.workflows import review_input
from patchbed.workspace import GUEST_TOOLS, PACKAGE, Workspace

if TYPE_CHECKING:
    from patchbed.source.mail.series import MailedSeries


@dataclass(frozen=True)
class Request:
    """What the flags of `review` ask for, beside the settings."""

    series: str = ""
    mail: str = ""
    msgid: str = ""
    range: str = ""
    mailed: "MailedSeries | None" = None  # in place of those four, if the mail has been read
    patches: str = ""
    last_only: bool = False  # The earlier patches are only applied.
    base_commit: bool = True
    any_arch: bool = True  # The review may take the architecture whose files the series changes.
    any_profile: bool = True  # It takes the profile `review`, unless the settings name another.
    checks: Sequence[str] = ()
    skip: Sequence[str] = ()
    suite: Sequence[str] = ()
    cmd: str = ""
    cflags: str = ""
    compile: Sequence[Path] = ()
    module: Sequence[Path] = ()
    copy: Sequence[Path] = ()
    mutate: bool = False
    budget: int = 600
    deadline: int = 0  # The default grows with the plan.

    def __post_init__(self) -> None:
        if self.range and (self.series or self.mail or self.msgid):
            raise BadInput("--range names both the series and its base, so give no other")
        if (self.compile or self.module or self.copy) and not self.cmd:
            raise BadInput("--compile, --module and --copy bring files for --cmd, so give that too")
        if missing := [path for path in self.copy if not path.exists()]:
            raise BadInput(f"there is no file {missing[0]}")


@dataclass(frozen=True)
class Planned:
    plan: Plan
    checks: Mapping[str, AnyCheck]
    builder: Builder
    place: Workspace  # Its state is apart from that of other commands.


def results_folder(workspace: Workspace) -> Path:
    return workspace.results / "review"


def preview(
    workspace: Workspace, request: Request, wanted: BuildSettings, progress: Progress
) -> Preview:
    with _planned(workspace, request, wanted, progress) as it:
        return Preview.of(it.plan, it.builder, request.deadline or it.plan.deadline)


def run(
    workspace: Workspace,
    request: Request,
    wanted: BuildSettings,
    vm: VmSettings,
    progress: Progress,
    *,
    folder: Path | None = None,
    on_report: Callable[[Review], object] = lambda _: None,
) -> Review:
    """Review a series. However that ends, the reports say what is known, and go to `on_report`."""
    folder = folder or results_folder(workspace)
    deadline = engine.Deadline(request.deadline or math.inf)
    it, context, cut_short = None, None, ""

    def conclude() -> Review:
        if it:
            results = context.results if context else []
            found = verdict.of(it.plan, results, cut_short=cut_short)
            review, submission = Review.of(it.plan, found, cut_short), it.plan.submission
        else:
            review, submission = Review.unplanned(request.series or "the series", cut_short), None
        me, local = user_identity(), [workspace.root]
        report.write(review, folder, reviewer=me, submission=submission, local=local)
        on_report(review)
        return review

    with contextlib.ExitStack() as locked:
        try:
            with deadline.enforced():
                it = locked.enter_context(_planned(workspace, request, wanted, progress))
            journal = _journal(it, request, vm, folder)
            runner = Runner(it.place.build, vm, folder, progress)
            context = Context(it.plan, it.builder, it.place, runner)
            deadline = replace(deadline, seconds=request.deadline or it.plan.deadline)
            engine.run(context, it.checks, journal, deadline)
        except engine.DeadlinePassed as error:
            cut_short = engine.ending(error)
        except BaseException as error:
            cut_short = engine.ending(error)
            if it or not isinstance(error, BadInput):  # Input that is refused changes nothing.
                conclude()
            raise
        return conclude()


def _journal(it: Planned, request: Request, vm: VmSettings, results: Path) -> Journal:
    """Open the journal, and delete the last review's results unless this one goes on from them."""
    key = steps.key(
        it.plan.submission.patches,
        it.plan.targets,
        it.plan.own_tests,
        repr((replace(request, deadline=0, mailed=None), vm, results)),
    )
    if (journal := Journal(it.place, key)).is_resumed:
        it.builder.progress.say("going on where the last review of this series stopped")
        for name in report.FILES:
            (results / name).unlink(missing_ok=True)
    else:
        shutil.rmtree(results, ignore_errors=True)
    return journal


@contextlib.contextmanager
def _planned(
    workspace: Workspace, request: Request, wanted: BuildSettings, progress: Progress
) -> Iterator[Planned]:
    """Make the plan. Another review in this workspace waits until the block ends."""
    place, checks = replace(workspace, state="build/review"), check.available(workspace)
    only, skip = (plan.named(names, checks) for names in (request.checks, request.skip))
    if "applies" in skip:
        raise BadInput("every other check needs the check 'applies', so it cannot be skipped")
    if request.any_profile:
        wanted = replace(wanted, profile=wanted.profile or plan.PROFILE)
    builder = building.builder_for(place, wanted, progress)
    given = list(_given_suites(workspace, request, builder))
    with cache.locked(place.build, progress):
        if request.range:
            one, start = review_input.of_range(place, wanted, request.range)
            wanted = replace(wanted, ref=start)
        elif request.mailed:
            one = review_input.of_mail(place, request.mailed, "", progress)
        else:
            names = {"name": request.series, "mail": request.mail, "msgid": request.msgid}
            one = review_input.find(place, progress, **names)
        own_base = request.base_commit and not request.range
        # With any other profile, it goes on from the objects of the user's own builds.
        lane = REVIEWS if wanted.profile == plan.PROFILE else ""
        below = series_base.find(
            place, one, wanted, progress, declared=own_base, guess=own_base, lane=lane
        )
        targets = _targets(place, wanted, below, any_arch=request.any_arch)
        doctor.require(doctor.to_build(targets[0].toolchain))
        submission = patches.submitted(below, progress, only=request.patches)
        _require_config_files(targets[0], submission)
        if submission.whole.after.trust.sandboxed:
            sandbox.require()

        given.append(_guest_tests(place, one.name))
        mutate = request.mutate or "mutation" in only
        own_tests = digest_of_own_files(workspace, request)
        outline = Plan(submission, targets, request.budget, mutate, given, own_tests)
        whole = plan.make(outline, checks, only=only, skip=skip, last_only=request.last_only)
        yield Planned(whole, checks, builder, place)


def _targets(
    place: Workspace, wanted: BuildSettings, below: SeriesBase, *, any_arch: bool
) -> list[Target]:
    def target_for(settings: BuildSettings) -> Target:
        own, under = (
            building.target_for(place, settings, stack, below.tree.base)
            for stack in (below.stack, below.stack[:-1])
        )
        return own.sharing(under.config)

    targets = [target_for(wanted)]
    for name in (name for name in arch.ARCHES if any_arch and name != targets[0].arch.name):
        with contextlib.suppress(BadInput):  # The user's config is for one architecture.
            targets.append(target_for(replace(wanted, arch=name)))
    return targets


def _require_config_files(target: Target, submission: patches.Submission) -> None:
    """Raise BadInput for a mistyped name, which is no finding on the base or the series."""
    for file in target.config.files:
        try:
            file.found_in(submission.base, target.arch)
        except BadInput:
            file.found_in(submission.whole.after, target.arch)


def _given_suites(workspace: Workspace, request: Request, builder: Builder) -> Iterator[Chosen]:
    found = (suites.find(name, workspace) for name in request.suite)
    for name, suite in {one.name: one for one in found}.items():
        yield Given("suite", f"suite-{quote(name, safe='')}", name, suite, flags=["--suite", name])
    if request.cmd:
        code = UserCode(builder, request.compile, request.module, request.cflags)
        command = Command(request.cmd, copy=request.copy, fresh_guest=True, build=code.build)
        flags = ["--cmd", request.cmd, *([f"--cflags={request.cflags}"] if request.cflags else [])]
        for flag in ("compile", "module", "copy"):
            flags += (f"--{flag}={path.name}" for path in getattr(request, flag))
        yield Given("reproducer", "reproducer", "--cmd gives one", command, flags=flags)


def _guest_tests(place: Workspace, series: str) -> Chosen:
    suite, why = GuestTests(place, [f"--series={series}"], quiet=True), f"series({series!r})"
    named = any(series.encode() in file.read_bytes() for file in place.guest_tests.rglob("*.py"))
    return Given("tests", "tests", f"the guest tests marked {why}", suite, expected=named)


def digest_of_own_files(workspace: Workspace, request: Request) -> str:
    """Digest the tests and checks that are not in the kernel's tree: the user's, and patchbed's."""
    own = workspace.guest_tests, workspace.root / "suites", workspace.root / "checks"
    headers = (path for file in request.compile for path in sorted(file.parent.glob("*.h")))
    paths = [PACKAGE, GUEST_TOOLS, *own, *request.compile, *headers, *request.module, *request.copy]
    return steps.key(
        request.cmd, request.cflags, [steps.Content(path) for path in paths if path.exists()]
    )
