"""The architecture and the one config for all of a review's kernels."""

import contextlib
from dataclasses import dataclass, field

from patchbed import doctor
from patchbed.errors import BadInput
from patchbed.kbuild import fitting
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig.reach import Ways
from patchbed.reviews.compiling import build_files, changed_lines
from patchbed.reviews.patches import in_kernel
from patchbed.reviews.plan import Plan
from patchbed.reviews.testing.touched import Touched

SOURCES = ".c", ".h", ".S"


@dataclass(frozen=True)
class Configuration:
    target: Target
    ways: Ways = field(default_factory=dict)  # to the series' code and its tests


def find(plan: Plan, builder: Builder) -> Configuration:
    """Choose one of the plan's targets, and add what the series and its tests need."""
    touched, usual = Touched.by(plan.submission.whole), plan.targets[0]
    folders = {file.split("/")[1] for file in touched.files if file.startswith("arch/")}
    named = [target for target in plan.targets if target.arch.srcarch in folders]
    first, *others = named if len(named) == 1 else plan.targets
    chosen = _fitted(plan, touched, builder, first)
    if not _reaches_any(chosen, touched):
        fitted = (_fitted(plan, touched, builder, other) for other in others if _installed(other))
        chosen = next((one for one in fitted if one.ways and _reaches_any(one, touched)), chosen)

    target, progress = chosen.target, builder.progress
    if target.arch != usual.arch:
        progress.say(f"building for {target.arch.name}, whose files the series changes")
    for file in (file for file in target.config.files if file not in usual.config.files):
        progress.say(f"adding the options of {file.name}")
    return Configuration(fitting.reaching(target, chosen.ways, progress), chosen.ways)


def _fitted(plan: Plan, touched: Touched, builder: Builder, target: Target) -> Configuration:
    whole, base = plan.submission.whole, touched.base
    tests = [file for chosen in plan.suites for file in chosen.sources]
    listed, unlisted = build_files.sources_named(whole)
    gone = [change.old_path for change in whole.changes if change.old_path != change.path]
    # The way to a header that is gone leads to a file that still includes it.
    files = *whole.kernel_files(*SOURCES), *in_kernel(gone, ".h"), *listed, *tests
    places: dict[str, list[int]] = {file: [] for file in files}
    for file, lines in changed_lines.of(whole).items():
        if file in places:
            places[file] = lines
    # What the series deletes or no longer lists must be built on the base, or no loss would show.
    deleted = [change.old_path for change in whole.changes if not change.path]
    lost = [*in_kernel(deleted, ".c", ".S"), *unlisted, *tests]

    ways: Ways = {}
    with contextlib.suppress(BuildFailed, BadInput):  # A tree that is broken fails a later check.
        needed = dict.fromkeys(file for one in plan.suites for file in one.config(target.arch))
        target = target.with_files(f for f in needed if not fitting.meets(builder, target, base, f))
        if (options := touched.new_options) or places:
            ways = fitting.ways_to(
                builder, target, places, touched.final, start=base, options=options
            )
        if old := {file: list[int]() for file in lost if ways.get(file) is None}:
            ways = {**ways, **fitting.ways_to(builder, target, old, base, start=base)}
    return Configuration(target, ways)


def _reaches_any(configuration: Configuration, touched: Touched) -> bool:
    ways = [configuration.ways[file] for file in touched.subjects if file in configuration.ways]
    return not ways or any(way is not None for way in ways)


def _installed(target: Target) -> bool:
    return not any(need.problem() for need in doctor.to_build(target.toolchain))
