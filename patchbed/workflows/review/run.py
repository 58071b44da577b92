"""The order of a review. Each check that cannot be made says why."""

import contextlib
import dataclasses
from collections.abc import Sequence

from patchbed import doctor, sandbox
from patchbed.build import reach
from patchbed.build.builder import Builder
from patchbed.build.kernel import Build
from patchbed.build.make import BuildFailed
from patchbed.build.series_base import SeriesBase
from patchbed.errors import Error, HostError
from patchbed.guest import boot_flags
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
    patch_checks,
    proof,
    report,
    style,
    versions,
)
from patchbed.workflows.review.model import Check, Culprit, Finding, PatchReview, Review, Status
from patchbed.workflows.review.step import Step, added_lines, whole
from patchbed.workflows.review.testing import GuestChecks
from patchbed.workspace import Workspace

APPLIES, BASE = "applies", "base"
SOURCES = ".c", ".h", ".S"


def review(
    below: SeriesBase,
    builder: Builder,
    runner: Runner,
    workspace: Workspace,
    *,
    mutate_for: int = 0,
) -> Review:
    """`mutate_for` is in seconds. The workspace has the series' guest tests."""
    series, base, progress = below.stack[-1], below.tree, builder.progress
    doctor.require(doctor.to_build(builder.toolchain))
    if builder.confines(labelled(base, base.id, [series])):
        sandbox.require()

    result, steps = _apply(below, builder)
    complete = len(steps) == len(result.patches)
    builder = _reaching(steps, builder) if steps else builder
    # The base need not have the options that were asked for: the series may add them.
    base_kernel = _build_base(result, base, builder.with_optional()) if steps else None
    history = History.of(below.source, below.ref)
    unbuilt = patch_checks.check(steps, series, builder, history, total=len(result.patches))
    if complete and series.previous:
        versions.compare(result, series.previous, steps, progress)

    if at_fault := unbuilt if complete else Culprit.SERIES:
        obstacle = "the kernel was not built" if complete else "the series does not apply"
        for name in (booting.NAME, proof.NAME):
            result.checks.append(Check(name, Status.NOT_RUN, obstacle, at_fault=at_fault))
        return result

    # Whoever wrote the series, its kernel reaches neither the network nor the reviewer's files.
    arch = builder.toolchain.arch.name
    settings = boot_flags.apply(
        Workspace(workspace.root), runner.settings, arch, steps[-1].after.untrusted_series
    )
    runner = dataclasses.replace(runner, settings=settings.isolated())
    tests = GuestTests(workspace, [f"--series={series.name}"], quiet=True)
    try:
        GuestChecks(result, steps, builder, runner, tests, base_kernel, mutate_for).run()
    finally:
        runner.stop()
    return result


def _reaching(steps: Sequence[Step], builder: Builder) -> Builder:
    """With the options that compile the added code. A tree that is broken fails a later check."""
    base, final = steps[0].before, steps[-1].after
    with contextlib.suppress(Error):
        # Also the files that only lose lines, which can break a build as well.
        places: dict[str, list[int]] = {file: [] for file in whole(steps).files(*SOURCES)}
        for added in added_lines(steps, SOURCES):
            places[added.file].append(added.line)
        if places:
            return reach.builder_with(builder, places, final, start=base)
    return builder


def _build_base(result: Review, base: Tree, builder: Builder) -> Build | None:
    """The review goes on without it, since the series may be what mends it."""
    builder.progress.say("building the base")
    try:
        return builder.build(base)
    except BuildFailed as failure:
        reason, findings = "the base does not build", (Finding(failure.error),)
        result.checks.append(Check(BASE, Status.NOT_RUN, reason, findings, Culprit.BASE))
    except HostError as error:
        result.checks.append(Check(BASE, Status.NOT_RUN, error.summary, at_fault=Culprit.HOST))
    return None


def _apply(below: SeriesBase, builder: Builder) -> tuple[Review, list[Step]]:
    series, tree, repo = below.stack[-1], below.tree, below.tree.repo
    steps: list[Step] = []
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
            failed.checks.append(
                Check(APPLIES, Status.FAILED, "it does not apply", hunks, Culprit.SERIES)
            )
            for each in later:
                each.checks.append(
                    Check(
                        APPLIES,
                        Status.NOT_RUN,
                        "an earlier patch does not apply",
                        at_fault=Culprit.SERIES,
                    )
                )
    for each in reviews[len(steps) :]:
        each.checks += [
            Check(name, Status.NOT_RUN, "it was not applied", at_fault=Culprit.SERIES)
            for name in (style.NAME, compiling.BUILD, *compiling.LINTERS)
        ]

    cover = series.cover(tree.base)
    subject = patch.messages(repo, cover)[0].subject if cover else reviews[0].subject
    described = ", with ".join(filter(None, [tree.origin, " and ".join(tree.series)]))
    identity = series.name, series.version, subject, series.message_id
    base_tree = report.describe_base(below)
    return Review(*identity, described, below.remark, reviews, base_tree=base_tree), steps
