"""Building one patch, and keeping what the compilers made of it."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import BadInput
from patchbed.kbuild import cmd_files, tree_tools
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kbuild.tree_tools import Tool
from patchbed.reviews.compiling import (
    build_files,
    changed_lines,
    diagnostics,
    gaps,
    linting,
    modules,
    option_off,
)
from patchbed.reviews.compiling.diagnostics import SOURCES
from patchbed.reviews.compiling.gaps import Gap
from patchbed.reviews.compiling.linting import Output
from patchbed.reviews.patches import Patch, in_kernel
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed

VERSION = 5  # of the cached steps here. Raise it when Evidence changes.


@dataclass(frozen=True)
class Lint:
    """What the linters said of some objects."""

    objects: list[str] = field(default_factory=list)
    outputs: dict[str, Output] = field(default_factory=dict)  # by linter

    @property
    def worth_caching(self) -> bool:
        """Not if a tool failed: the user may repair it and try again."""
        sparse = self.outputs.get(linting.SPARSE)
        failed = any(output.error for output in self.outputs.values())
        return not failed and (sparse is None or sparse.ran_sparse)


@dataclass(frozen=True)
class Evidence:
    gaps: list[Gap] = field(default_factory=list)
    before: Lint = Lint()  # of the patch's files, in the tree before it
    after: Lint = Lint()
    warnings: list[Finding] = field(default_factory=list)  # that the plain build newly gives
    uncompared: list[Finding] = field(default_factory=list)  # in code that was not built before
    modules: list[str] = field(default_factory=list)  # that have any of the patch's objects
    tristates: list[str] = field(default_factory=list)  # options that could make modules of others

    @property
    def worth_caching(self) -> bool:
        linted = self.before.worth_caching and self.after.worth_caching
        return linted and not any(gap.error for gap in self.gaps)


def of(patch: Patch, builder: Builder, target: Target, *, earlier: Tree) -> Evidence:
    """`earlier` is the tree before the patch, with a trust in which this patch has no say."""
    sparse = tree_tools.sparse(patch.after, builder.debian, builder.progress)
    working = sparse if linting.sparse_version(sparse) else None
    return _loaded(lambda: _examined(builder, target, patch, Unkeyed(earlier), working))


def gaps_in(
    builder: Builder, target: Target, start: Tree, last: Tree, wanted: gaps.Lines
) -> list[Gap]:
    """Return what the build of `last` leaves out of some lines that `start` does not have."""
    return _loaded(lambda: _gaps_in(builder, target, start, last, wanted)).gaps


@steps.cached("checks", version=VERSION)
def _examined(
    entry: Path,
    builder: Builder,
    target: Target,
    patch: Patch,
    earlier: Unkeyed[Tree],
    sparse: Tool | None,
) -> None:
    files = in_kernel([change.old_path for change in patch.changes], ".c", ".h")
    old = _loaded(lambda: _linted(builder, target.lenient(), earlier.value, files, sparse))
    _save(entry, _gather(patch, builder, target, old.after, sparse))


@steps.cached("checks", version=VERSION)
def _linted(
    entry: Path, builder: Builder, target: Target, tree: Tree, files: list[str], sparse: Tool | None
) -> None:
    _save(entry, Evidence(after=_lint(builder, target, tree, sparse, files=files)))


@steps.cached("checks", version=VERSION)
def _gaps_in(
    entry: Path, builder: Builder, target: Target, start: Tree, last: Tree, wanted: gaps.Lines
) -> None:
    _check_out(builder, start)
    with builder.configured(target, last) as kbuild:
        builder.compile(kbuild)
        found = gaps.find(builder, kbuild, last, wanted)
    _save(entry, Evidence(option_off.compile_gaps(builder, target, start, last, found)))


def _gather(
    patch: Patch, builder: Builder, target: Target, old: Lint, sparse: Tool | None
) -> Evidence:
    """`old` is what _lint() gave for the tree before the patch."""
    _check_out(builder, patch.before)
    with builder.configured(target, patch.after) as kbuild:
        _forget_objects(kbuild, build_files.directories_with_new_flags(patch))
        printed = builder.compile(kbuild)
        found = gaps.find(builder, kbuild, patch.after, changed_lines.of(patch))
        objects = linting.choose_objects(kbuild, patch.kernel_files(".c", ".h"), prefer=old.objects)
        names, tristates = modules.names(kbuild, objects), modules.options(kbuild, objects.values())
    builder.quiet().build(target, patch.after)  # Now, as the linters leave it to be linked again.
    linted = Lint()
    if objects:
        with builder.quiet().configured(target, patch.after) as kbuild:
            linted = Lint(list(objects), linting.run(kbuild, list(objects), sparse=sparse))

    # The object tree may not have shown beforehand which old files use the patch's.
    if not {*(wanted := _former_objects(patch, objects))} <= {*old.objects}:
        old = _lint(builder, target.lenient(), patch.before, sparse, objects=wanted)
    warnings, uncompared = _new_warnings(patch, builder, target.lenient(), printed)
    found = option_off.compile_gaps(builder, target, patch.before, patch.after, found)
    return Evidence(found, old, linted, warnings, uncompared, names, tristates)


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
            cmd_files.remove(kbuild.files, *built)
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


def _lint(
    builder: Builder,
    target: Target,
    tree: Tree,
    sparse: Tool | None,
    *,
    files: Sequence[str] = (),
    objects: Sequence[str] = (),
) -> Lint:
    """Lint some objects of the tree before a patch, or those that use some of its files."""
    if files or objects:
        # If that tree cannot be configured, it is no fault of this patch. It has no old warnings.
        with contextlib.suppress(BuildFailed, BadInput), builder.configured(target, tree) as kbuild:
            objects = objects or list(linting.choose_objects(kbuild, files))
            outputs = linting.run(kbuild, objects, sparse=sparse)
            cmd_files.remove(kbuild.files, *objects)  # One that the config lacks would look built.
            return Lint(list(objects), outputs)
    return Lint(list(objects))


def _check_out(builder: Builder, tree: Tree) -> None:
    """The next checkout then writes the changed files anew, so make compiles all their users."""
    with tree.repo.locked(builder.progress), contextlib.suppress(BadInput):
        builder.check_out(tree)


def _forget_objects(kbuild: Kbuild, directories: Sequence[str]) -> None:
    """An earlier build may have compiled them with the new flags, and used up their warnings."""
    for directory in filter(kbuild.files.is_dir, directories):
        names = (name for name in kbuild.files.names(directory) if name.endswith(".o"))
        cmd_files.remove(kbuild.files, *(os.path.normpath(f"{directory}/{name}") for name in names))


class _NotCached(Exception):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence


def _save(entry: Path, evidence: Evidence) -> None:
    if not evidence.worth_caching:
        raise _NotCached(evidence)
    state.save(entry / "evidence", evidence)


def _loaded(step: Callable[[], Path]) -> Evidence:
    try:
        return state.read(step() / "evidence", Evidence)
    except _NotCached as uncached:
        return uncached.evidence
