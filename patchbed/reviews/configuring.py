"""The architecture and the one config for all of a review's kernels."""

import contextlib
from dataclasses import dataclass, field

from patchbed.errors import BadInput
from patchbed.guest import checkers
from patchbed.kbuild import fitting, wide_options
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig.reach import Ways
from patchbed.progress import SILENT
from patchbed.reviews.compiling import build_files, changed_lines
from patchbed.reviews.exercise import options as exercise_options
from patchbed.reviews.patches import Patch, in_kernel, is_of_device_trees
from patchbed.reviews.plan import Plan
from patchbed.reviews.testing.touched import Touched

SOURCES = ".c", ".h", ".S"


@dataclass(frozen=True)
class Configuration:
    target: Target
    ways: Ways = field(default_factory=dict)  # to the series' code and its tests


def usual(plan: Plan) -> Target:
    """Choose one of the plan's targets: that of the one architecture whose code is changed."""
    files = (change.path or change.old_path for change in plan.submission.whole.changes)
    code = (file for file in in_kernel(list(files), *SOURCES) if not is_of_device_trees(file))
    folders = {file.split("/")[1] for file in code if file.startswith("arch/")}
    named = [target for target in plan.targets if target.arch.srcarch in folders]
    return named[0] if len(named) == 1 else plan.targets[0]


def find(plan: Plan, builder: Builder) -> Configuration:
    """Add to the usual target what the series and its tests need."""
    first, progress = usual(plan), builder.progress
    chosen = _fitted(plan, Touched.by(plan.submission.whole), builder, first)
    if (target := chosen.target).arch != plan.targets[0].arch:
        progress.say(f"building for {target.arch.name}, whose files the series changes")
    for file in (file for file in target.config.files if file not in first.config.files):
        progress.say(f"adding the options of {file.name}")
    return Configuration(fitting.reaching(target, chosen.ways, progress), chosen.ways)


def up_to(patch: Patch, plan: Plan, whole: Configuration) -> Target:
    """Return a target that has only the options for the files of a patch and of those before it."""
    files = {file for one in plan.submission.patches[: patch.number] for file in one.files}
    ways = {place: way for place, way in whole.ways.items() if place in files}
    return fitting.reaching(usual(plan), ways, SILENT).lenient()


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
            avoid = _avoided(plan, builder, target)
            ways = fitting.ways_to(
                builder, target, places, touched.final, start=base, options=options, avoid=avoid
            )
        if old := {file: list[int]() for file in lost if ways.get(file) is None}:
            avoid = _avoided(plan, builder, target)
            ways = {**ways, **fitting.ways_to(builder, target, old, base, start=base, avoid=avoid)}
        ways = _for_exercise(touched, builder, target, ways, tests)
        # An option of those ways may have brought along, by its default, one that must stay off.
        full = fitting.reaching(target, ways, SILENT)
        target = target.with_files(f for f in needed if not fitting.meets(builder, full, base, f))
    return Configuration(target, ways)


def _for_exercise(
    touched: Touched, builder: Builder, target: Target, ways: Ways, tests: list[str]
) -> Ways:
    """Change the ways so that the changed code can be unloaded and used, if checkers will watch."""
    files = [f for f in touched.files if f.endswith(".c") and ways.get(f) is not None]
    values = builder.values(target.lenient(), touched.base) if files else {}
    if not (checkers.in_config(values) and values.get("MODULE_UNLOAD") == "y"):
        return ways
    ways = exercise_options.as_modules(
        builder, touched.final, target.arch, values, ways, files=files, tests=tests
    )
    taken = {name for name, value in values.items() if value != "n"}
    taken.update(name for way in ways.values() for name in way or ())
    return {**ways, **exercise_options.companions(touched.final, files, taken)}


def _avoided(plan: Plan, builder: Builder, target: Target) -> set[str]:
    """Return the options that the booted kernel is better without. Their code is only compiled.

    A driver for another platform could not run. An option that many objects depend on costs most
    of a kernel, which is worth it only for a test.
    """
    avoided = {"COMPILE_TEST"}
    if not any(chosen.expected for chosen in plan.suites):
        with contextlib.suppress(BuildFailed, BadInput):  # The series may be what mends the base.
            avoided.update(wide_options.of(builder, target.shared, plan.submission.base))
    return avoided
