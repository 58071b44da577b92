"""The architecture, the tests and the one config for all of a review's kernels."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from patchbed import doctor
from patchbed.errors import BadInput
from patchbed.kbuild import fitting
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig import reach
from patchbed.workflows.review import kunit, selftests
from patchbed.workflows.review.chosen import Chosen
from patchbed.workflows.review.step import Step, added_lines, whole
from patchbed.workflows.review.touched import Touched

SOURCES = ".c", ".h", ".S"


@dataclass(frozen=True)
class Plan:
    target: Target
    tests: Sequence[Chosen] = ()
    ways: reach.Ways = field(default_factory=dict)  # to the series' code and its tests


def plan(steps: Sequence[Step], builder: Builder, targets: Sequence[Target]) -> Plan:
    """There is a target for each architecture that may be taken, and the first is the usual."""
    if not steps:
        return Plan(targets[0])
    touched, usual = Touched.by(steps), targets[0]
    folders = {file.split("/")[1] for file in touched.files if file.startswith("arch/")}
    named = [target for target in targets if target.arch.srcarch in folders]
    first, *others = named if len(named) == 1 else targets
    chosen = _plan(steps, touched, builder, first)
    if not _reaches_any(chosen, touched):
        plans = (_plan(steps, touched, builder, other) for other in others if _installed(other))
        chosen = next((one for one in plans if one.ways and _reaches_any(one, touched)), chosen)

    target = chosen.target
    if (arch := target.arch) != usual.arch:
        builder.progress.say(f"building for {arch.name}, whose files the series changes")
    for file in (file for file in target.config.files if file not in usual.config.files):
        builder.progress.say(f"adding the options of {file.name}")
    return replace(chosen, target=fitting.reaching(target, chosen.ways, builder.progress))


def _plan(steps: Sequence[Step], touched: Touched, builder: Builder, target: Target) -> Plan:
    tests = [*kunit.choose(touched), *selftests.choose(touched, target.arch)]
    # Also the files that only lose lines, which can break a build as well.
    files = (*whole(steps).files(*SOURCES), *(file for one in tests for file in one.sources))
    places: dict[str, list[int]] = {file: [] for file in files}
    for added in added_lines(steps, SOURCES):
        places[added.file].append(added.line)

    ways: reach.Ways = {}
    with contextlib.suppress(BuildFailed, BadInput):  # A tree that is broken fails a later check.
        needed = (file for one in tests for file in one.config)
        lacking = [
            f for f in dict.fromkeys(needed) if not fitting.meets(builder, target, touched.base, f)
        ]
        target = target.with_files(lacking)
        if (options := touched.new_options) or places:
            ways = fitting.ways_to(
                builder, target, places, touched.final, start=touched.base, options=options
            )
    return Plan(target, tests, ways)


def _reaches_any(plan: Plan, touched: Touched) -> bool:
    ways = [plan.ways[file] for file in touched.subjects if file in plan.ways]
    return not ways or any(way is not None for way in ways)


def _installed(target: Target) -> bool:
    return not any(need.problem() for need in doctor.to_build(target.toolchain))
