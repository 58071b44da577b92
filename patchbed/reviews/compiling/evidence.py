"""Building one patch, and keeping what the compilers made of it."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import BadInput
from patchbed.kbuild import cmd_files
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.reviews.compiling import (
    build_files,
    changed_lines,
    diagnostics,
    gaps,
    linting,
    modules,
    option_off,
    users,
)
from patchbed.reviews.compiling.diagnostics import SOURCES
from patchbed.reviews.compiling.gaps import Gap
from patchbed.reviews.compiling.linting import Output
from patchbed.reviews.patches import Patch, in_kernel
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

VERSION = 6  # of the cached steps here. Raise it when Evidence changes.


@dataclass(frozen=True)
class Evidence:
    gaps: list[Gap] = field(default_factory=list)
    objects: dict[str, str] = field(
        default_factory=dict
    )  # with the patch's code, and their sources
    warnings: list[Finding] = field(default_factory=list)  # that the plain build newly gives
    uncompared: list[Finding] = field(default_factory=list)  # in code that was not built before
    modules: list[str] = field(default_factory=list)  # that have any of the patch's objects


def of(patch: Patch, builder: Builder, target: Target) -> Evidence:
    return _loaded(lambda: _examined(builder, target, patch))


def gaps_in(
    builder: Builder, target: Target, start: Tree, last: Tree, wanted: gaps.Lines
) -> list[Gap]:
    """Return what the build of `last` leaves out of some lines that `start` does not have."""
    return _loaded(lambda: _gaps_in(builder, target, start, last, wanted)).gaps


@steps.cached("checks", version=VERSION)
def _examined(entry: Path, builder: Builder, target: Target, patch: Patch) -> None:
    def compile(kbuild: Kbuild) -> tuple[list[str], list[Gap], dict[str, str], list[str]]:
        _forget_objects(kbuild, build_files.directories_with_new_flags(patch))
        printed = builder.compile(kbuild)
        found = gaps.find(builder, kbuild, patch.after, changed_lines.of(patch))
        objects = _objects_with(kbuild, patch.kernel_files(".c", ".h"))
        return printed, found, objects, modules.names(kbuild, objects)

    anew = _compiling_anew(builder, patch.before)
    printed, found, objects, names = anew.build_with(target, patch.after, compile)
    warnings, uncompared = _new_warnings(patch, builder, target.lenient(), printed)
    found = option_off.compile_gaps(builder, target, patch.before, patch.after, found)
    _save(entry, Evidence(found, objects, warnings, uncompared, names))


@steps.cached("checks", version=VERSION)
def _gaps_in(
    entry: Path, builder: Builder, target: Target, start: Tree, last: Tree, wanted: gaps.Lines
) -> None:
    with _compiling_anew(builder, start).configured(target, last) as kbuild:
        builder.compile(kbuild)
        found = gaps.find(builder, kbuild, last, wanted)
    _save(entry, Evidence(option_off.compile_gaps(builder, target, start, last, found)))


def _objects_with(kbuild: Kbuild, files: Sequence[str]) -> dict[str, str]:
    """Return the objects that a build has just made of some files. A header needs only one."""
    chosen: dict[str, str] = {}
    for file in sorted(files, key=lambda name: name.endswith(".h")):
        using = [
            user
            for user in users.of(kbuild, file)
            if user.fresh and user.is_kernel_object and user.source.endswith(".c")
        ]
        if using and (using[0].source == file or not any(u.name in chosen for u in using)):
            chosen[using[0].name] = using[0].source
    return chosen


def _former_objects(patch: Patch, objects: dict[str, str]) -> list[str]:
    """Return the names that some objects had before the patch, given the source of each."""
    moved = {change.path: change.old_path for change in patch.changes if change.path}
    names = (
        name if old == source else f"{old[:-1]}o"
        for name, source in objects.items()
        if (old := moved.get(source, source))
    )
    return in_kernel(list(names), ".o")


def _new_warnings(
    patch: Patch, builder: Builder, target: Target, printed: Sequence[str]
) -> tuple[list[Finding], list[Finding]]:
    """Return a build's new warnings, and those in old code that this config newly builds."""
    if not (found := diagnostics.parse(printed)):
        return [], []
    sources = {f"{name[:-1]}o": name for name in in_kernel(diagnostics.sources(printed), *SOURCES)}
    deleted = in_kernel([one.old_path for one in patch.changes if not one.path], *SOURCES)
    former = [*_former_objects(patch, sources), *(f"{name[:-1]}o" for name in deleted)]
    old, built = Output([]), list[str]()
    with (
        contextlib.suppress(BuildFailed, BadInput),
        builder.configured(target, patch.before) as kbuild,
    ):
        if built := kbuild.listed(former):
            old = linting.make(kbuild, *built)

    unbuilt = {
        sources[name]
        for name in sources
        if {*_former_objects(patch, {name: sources[name]})} - {*built}
    }

    def is_uncompared(one: Finding) -> bool:
        if (one.file, one.line) in patch.added:
            return False
        return one.file in unbuilt or (
            not one.file.endswith(SOURCES) and unbuilt == {*sources.values()}
        )

    new = diagnostics.not_among(diagnostics.parse(old.lines), found)
    return [one for one in new if not is_uncompared(one)], list(filter(is_uncompared, new))


def _compiling_anew(builder: Builder, before: Tree) -> Builder:
    """Return a builder whose next make compiles each user of a file that differs from `before`."""
    with before.repo.locked(builder.progress), contextlib.suppress(BadInput):
        builder.check_out(before)
    return replace(builder, sees_checkouts=True)


def _forget_objects(kbuild: Kbuild, directories: Sequence[str]) -> None:
    """An earlier build may have compiled them with the new flags, and used up their warnings."""
    for directory in filter(kbuild.files.is_dir, directories):
        names = (name for name in kbuild.files.names(directory) if name.endswith(".o"))
        cmd_files.remove(kbuild.files, *(os.path.normpath(f"{directory}/{name}") for name in names))


class _NotCached(Exception):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence


def _save(entry: Path, evidence: Evidence) -> None:
    if any(gap.error for gap in evidence.gaps):
        raise _NotCached(evidence)
    state.save(entry / "evidence", evidence)


def _loaded(step: Callable[[], Path]) -> Evidence:
    try:
        return state.read(step() / "evidence", Evidence)
    except _NotCached as uncached:
        return uncached.evidence
