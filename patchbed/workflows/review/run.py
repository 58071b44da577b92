"""The order of a review. Each check that cannot be made says why."""

import dataclasses
from collections.abc import Sequence

from patchbed import doctor, sandbox
from patchbed.errors import HostError
from patchbed.guest import boot_flags
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.series_base import SeriesBase
from patchbed.kbuild.targets import Target
from patchbed.run.runner import Runner
from patchbed.source import commits, patch
from patchbed.source.apply import labelled
from patchbed.source.history import History
from patchbed.source.patch import Conflict
from patchbed.source.tree import Tree
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.workflows.review import (
    booting,
    compiling,
    configuring,
    patch_checks,
    proof,
    report,
    style,
    versions,
)
from patchbed.workflows.review.blame import Blame
from patchbed.workflows.review.model import Check, Culprit, Finding, PatchReview, Review, Status
from patchbed.workflows.review.step import Step, with_history
from patchbed.workflows.review.testing import GuestChecks
from patchbed.workspace import Workspace

APPLIES, BASE, PREREQUISITES = "applies", "base", "prerequisites"


def review(
    below: SeriesBase,
    builder: Builder,
    targets: Sequence[Target],
    runner: Runner,
    workspace: Workspace,
    *,
    budget: int,
    mutate: bool,
) -> Review:
    """`targets` are as for configuring.plan(). The workspace has the series' guest tests."""
    series, base, target = below.stack[-1], below.tree, targets[0]
    progress = builder.progress
    doctor.require(doctor.to_build(target.toolchain))
    if labelled(base, base.id, [series]).trust.sandboxed:
        sandbox.require()

    result, steps = _apply(below, builder)
    if below.missing:
        reason = "it was reviewed without these, unless the base has them"
        findings = tuple(Finding(str(one)) for one in below.missing)
        advice = "Import the series that have them."
        result.checks.append(Check(PREREQUISITES, Status.WARNED, reason, findings, advice=advice))
    complete = len(steps) == len(result.patches)
    plan = configuring.plan(steps, builder, targets)
    target = plan.target
    doctor.require(doctor.to_build(target.toolchain))
    # The base need not have the options that were asked for: the series may add them.
    base_kernel = _build_base(result, steps[0].before, builder, target) if steps else None
    history = History.of(below.source, below.ref)
    built = patch_checks.check(steps, series, builder, target, history, total=len(result.patches))
    if below.missing:
        built = _excuse_builds(result, built)
    if complete and series.previous:
        versions.compare(result, series.previous, steps, progress)

    if at_fault := built.last_fails_for if complete else result.patches[-1].checks[0].at_fault:
        obstacle = "the kernel was not built" if complete else "the series does not apply"
        for name in (booting.NAME, proof.NAME):
            result.checks.append(Check(name, Status.NOT_RUN, obstacle, at_fault=at_fault))
        return result

    # Whoever wrote the series, its kernel reaches neither the network nor the reviewer's files.
    settings = boot_flags.apply(
        Workspace(workspace.root),
        runner.settings,
        target.toolchain.arch.name,
        steps[-1].after.trust,
    ).isolated()
    if built.modules:
        progress.say(f"each boot loads {', '.join(built.modules)}")
        load = f"modules_load={','.join(built.modules)}"
        settings = dataclasses.replace(settings, append=f"{settings.append} {load}".lstrip())
    runner = dataclasses.replace(runner, settings=settings)
    try:
        GuestChecks(
            result,
            steps,
            builder,
            target,
            runner,
            Blame(built.steps, builder, target),
            GuestTests(workspace, [f"--series={series.name}"], quiet=True),
            plan.tests,
            base_kernel,
            budget=budget,
            mutate=mutate,
        ).run()
    finally:
        runner.stop()
    return result


def _excuse_builds(result: Review, built: patch_checks.Built) -> patch_checks.Built:
    """A patch may use what a missing prerequisite adds."""
    for checks in (each.checks for each in result.patches):
        for index, check in enumerate(checks):
            if (check.name, check.status) == (compiling.BUILD, Status.FAILED):
                reason = f"{check.reason}, without its prerequisites"
                checks[index] = Check(
                    check.name, Status.NOT_RUN, reason, check.findings, Culprit.BASE
                )
    excused = built.last_fails_for is Culprit.SERIES
    return dataclasses.replace(built, last_fails_for=Culprit.BASE) if excused else built


def _build_base(result: Review, base: Tree, builder: Builder, target: Target) -> Build | None:
    """The review goes on without it, since the series may be what mends it."""
    builder.progress.say("building the base")
    try:
        return builder.build(target.lenient(), base)
    except BuildFailed as failure:
        reason, findings = "the base does not build", (Finding(failure.error),)
        result.checks.append(Check(BASE, Status.NOT_RUN, reason, findings, Culprit.BASE))
    except HostError as error:
        result.checks.append(Check(BASE, Status.NOT_RUN, error.summary, at_fault=Culprit.HOST))
    return None


def _apply(below: SeriesBase, builder: Builder) -> tuple[Review, list[Step]]:
    series, tree, repo = below.stack[-1], below.tree, below.tree.repo
    steps: list[Step] = []
    at_fault = Culprit.BASE if below.missing else Culprit.SERIES  # for a conflict
    with repo.locked(builder.progress):
        patches = commits.patches(repo, series, tree.base)
        reviews = [
            PatchReview(
                number,
                one.subject,
                f"{one.author} <{one.email}>",
                one.body.decode(errors="replace").strip(),
                one.diff.decode(errors="replace"),
            )
            for number, one in enumerate(patches, start=1)
        ]
        chain = commits.chain(repo, commits.root(repo, tree.id, "base"), patches, onto=tree.origin)
        try:
            for each, commit in zip(reviews, chain, strict=True):
                after = labelled(tree, commits.tree_of(repo, commit), [series])
                steps.append(Step(each, commit, steps[-1].after if steps else tree, after))
                # Only now are its line numbers sure to be those of the tree.
                each.diff = commits.diff(repo, commit)
                each.checks.append(Check(APPLIES, Status.PASSED, "it applies"))
        except Conflict as conflict:
            hunks = tuple(map(Finding, conflict.places))
            failed, *later = reviews[len(steps) :]
            check = Check(APPLIES, Status.FAILED, "it does not apply", hunks, Culprit.SERIES)
            if below.missing:
                reason = "it does not apply without its prerequisites"
                check = Check(APPLIES, Status.NOT_RUN, reason, hunks, Culprit.BASE)
            failed.checks.append(check)
            for each in later:
                each.checks.append(
                    Check(
                        APPLIES,
                        Status.NOT_RUN,
                        "an earlier patch does not apply",
                        at_fault=at_fault,
                    )
                )
    for each in reviews[len(steps) :]:
        each.checks += [
            Check(name, Status.NOT_RUN, "it was not applied", at_fault=at_fault)
            for name in (style.NAME, compiling.BUILD, *compiling.LINTERS)
        ]

    cover = series.cover(tree.base)
    subject = patch.messages(repo, cover)[0].subject if cover else reviews[0].subject
    described = ", with ".join(filter(None, [tree.origin, " and ".join(tree.series)]))
    identity = series.name, series.version, subject, series.message_id
    base_tree = report.describe_base(below)
    result = Review(*identity, described, below.remark, reviews, base_tree=base_tree)
    return result, with_history(steps)
