"""The order of a review. Each check that cannot be made says why."""

from collections.abc import Sequence

from patchbed import doctor, sandbox
from patchbed.build.builder import Builder
from patchbed.build.series_base import SeriesBase
from patchbed.errors import Error
from patchbed.source import commits, patch
from patchbed.source.apply import labelled
from patchbed.source.patch import Conflict
from patchbed.suites.guest_tests.rig import Rig
from patchbed.workflows.review import (
    compiling,
    coverage,
    mutation,
    proof,
    selftests,
    style,
    uapi,
    versions,
)
from patchbed.workflows.review.model import Check, Finding, PatchReview, Review, Status
from patchbed.workflows.review.step import Step, added_lines

APPLIES = "applies"


def review(ground: SeriesBase, builder: Builder, rig: Rig, *, mutate_for: int = 0) -> Review:
    """`mutate_for` is in seconds."""
    series, base, progress = ground.stack[-1], ground.tree, builder.progress
    doctor.require(doctor.to_build(builder.toolchain))
    if builder.confines(labelled(base, base.id, [series])):
        sandbox.require()

    result, steps = _apply(ground, builder)
    complete = len(steps) == len(result.patches)
    # Until the last patch, an option that the series asks for may not exist yet.
    lenient = builder.with_optional(on=series.fragments)
    if steps:
        progress.say("building the base")
        lenient.build(base)
    for step in steps:
        progress.say(f"patch {step.review.number}/{len(result.patches)}: {step.review.subject}")
        last = complete and step is steps[-1]
        built = compiling.check(step, builder if last else lenient)
        step.review.checks += [
            style.check(step, builder, signed=series.imported),
            *built,
            *uapi.check(step, confined=builder.confines(step.after)),
        ]
    if complete and series.previous:
        versions.compare(result, series.previous, steps, progress)

    if not complete:
        obstacle = "the series does not apply"
    elif any(check.status == Status.FAILED for check in built):
        obstacle = "the series does not build"
    else:
        if selftests.touched(steps):
            result.checks.append(selftests.check(steps, builder, lenient, rig))
        obstacle = _test(result, steps, builder, lenient, rig)
    if not result.tests:
        result.checks.append(Check(proof.NAME, Status.NOT_RUN, obstacle))
    _examine_tests(result, steps, builder, rig, obstacle, mutate_for)
    return result


def _apply(ground: SeriesBase, builder: Builder) -> tuple[Review, list[Step]]:
    series, tree, repo = ground.stack[-1], ground.tree, ground.tree.repo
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
            hunks = tuple(Finding(line.strip()) for line in str(conflict).splitlines()[1:])
            failed, *later = reviews[len(steps) :]
            failed.checks.append(Check(APPLIES, Status.FAILED, "it does not apply", hunks))
            for each in later:
                each.checks.append(
                    Check(APPLIES, Status.NOT_RUN, "an earlier patch does not apply")
                )
    for each in reviews[len(steps) :]:
        each.checks += [
            Check(name, Status.NOT_RUN, "it was not applied")
            for name in (style.NAME, compiling.BUILD, *compiling.LINTERS)
        ]

    cover = series.cover(tree.base)
    subject = patch.messages(repo, cover)[0].subject if cover else reviews[0].subject
    described = ", with ".join(filter(None, [tree.origin, " and ".join(tree.series)]))
    identity = series.name, series.version, subject, series.message_id
    return Review(*identity, described, ground.remark, reviews), steps


def _test(
    result: Review, steps: Sequence[Step], builder: Builder, lenient: Builder, rig: Rig
) -> str:
    """Run the tests after and before the series. Return what forbids going further, if anything."""
    untested = f"no guest test is marked series({result.series!r})"
    kernel = builder.build(steps[-1].after)
    builder.progress.say("running the series' tests with it")
    after = rig.test(kernel, "after")
    if obstacle := after.broken() or (not after.cases and untested):
        return obstacle
    builder.progress.say("running them without it")
    before = rig.test(lenient.build(steps[0].before), "before")

    result.tests, result.tested_on = proof.compare(before, after), str(kernel)
    result.checks.append(proof.judge(result.tests, after))
    return "the series' tests do not pass" if after.error() else ""


def _examine_tests(
    result: Review,
    steps: Sequence[Step],
    builder: Builder,
    rig: Rig,
    obstacle: str,
    mutate_for: int,
) -> None:
    """Coverage, and then mutation: how good the tests are."""
    pending = [coverage.NAME, *[mutation.NAME] * bool(mutate_for)]
    if not obstacle:
        if not (lines := list(added_lines(steps))):
            return
        owners = [step for step in steps if any(line.step is step for line in lines)]
        try:
            runs = coverage.measure(steps, lines, builder, rig)
            for step in owners:
                step.review.checks.append(coverage.judge(step, lines, runs))
            pending.remove(coverage.NAME)
            if pending:
                mutants = mutation.find(steps[-1].after, lines, runs)
                fates = mutation.try_out(steps[-1].after, mutants, builder, rig, seconds=mutate_for)
                for step in owners:
                    step.review.checks += filter(None, [mutation.judge(step, mutants, fates)])
            return
        except Error as error:
            obstacle = str(error).splitlines()[0]
    result.checks += [Check(name, Status.NOT_RUN, obstacle) for name in pending]
