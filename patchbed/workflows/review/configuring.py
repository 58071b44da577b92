"""The architecture, the tests and the one config for all of a review's kernels."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from patchbed import doctor
from patchbed.errors import BadInput
from patchbed.kbuild import fitting, reach
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.workflows.review import kunit, selftests
from patchbed.workflows.review.chosen import Chosen
from patchbed.workflows.review.step import Step, added_lines, whole
from patchbed.workflows.review.touched import Touched

SOURCES = ".c", ".h", ".S"


@dataclass(frozen=True)
class Plan:
    builder: Builder
    tests: Sequence[Chosen] = ()
    ways: reach.Ways = field(default_factory=dict)  # to the series' code and its tests


def plan(steps: Sequence[Step], builders: Sequence[Builder]) -> Plan:
    """There is a builder for each architecture that may be taken, and the first is the usual."""
    if not steps:
        return Plan(builders[0])
    touched, usual = Touched.by(steps), builders[0]
    folders = {file.split("/")[1] for file in touched.files if file.startswith("arch/")}
    named = [builder for builder in builders if builder.toolchain.arch.srcarch in folders]
    first, *others = named if len(named) == 1 else builders
    chosen = _plan(steps, touched, first)
    if not _reaches_any(chosen, touched):
        plans = (_plan(steps, touched, other) for other in others if _installed(other))
        chosen = next((one for one in plans if one.ways and _reaches_any(one, touched)), chosen)

    builder = chosen.builder
    if (arch := builder.toolchain.arch) != usual.toolchain.arch:
        builder.progress.say(f"building for {arch.name}, whose files the series changes")
    for file in (file for file in builder.config.files if file not in usual.config.files):
        builder.progress.say(f"adding the options of {file.name}")
    return replace(chosen, builder=reach.builder_with(builder, chosen.ways))


def _plan(steps: Sequence[Step], touched: Touched, builder: Builder) -> Plan:
    tests = [*kunit.choose(touched), *selftests.choose(touched, builder.toolchain.arch)]
    # Also the files that only lose lines, which can break a build as well.
    files = (*whole(steps).files(*SOURCES), *(file for one in tests for file in one.sources))
    places: dict[str, list[int]] = {file: [] for file in files}
    for added in added_lines(steps, SOURCES):
        places[added.file].append(added.line)

    ways: reach.Ways = {}
    with contextlib.suppress(BuildFailed, BadInput):  # A tree that is broken fails a later check.
        needed = (file for one in tests for file in one.config)
        lacking = [f for f in dict.fromkeys(needed) if not fitting.meets(builder, touched.base, f)]
        builder = fitting.builder_with(builder, lacking)
        if (options := touched.new_options) or places:
            ways = reach.find(builder, places, touched.final, start=touched.base, options=options)
    return Plan(builder, tests, ways)


def _reaches_any(plan: Plan, touched: Touched) -> bool:
    ways = [plan.ways[file] for file in touched.subjects if file in plan.ways]
    return not ways or any(way is not None for way in ways)


def _installed(builder: Builder) -> bool:
    return not any(need.problem() for need in doctor.to_build(builder.toolchain))
