"""Compiling the code for an option that is off, such as #else stubs, when the config has it on."""

import dataclasses
from collections.abc import Sequence

from patchbed.errors import BadInput
from patchbed.kbuild import cmd_files
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig.fragments import Option
from patchbed.reviews.compiling import diagnostics, gaps, users
from patchbed.reviews.compiling.gaps import Gap
from patchbed.source.tree import Tree

MOST_OBJECTS = 5  # How many users of a file are compiled in search of one that takes the branch.


def compile_gaps(
    builder: Builder, target: Target, before: Tree, after: Tree, found: Sequence[Gap]
) -> list[Gap]:
    """Return the gaps that remain. One whose code does not compile comes back with its error."""
    return [left for gap in found if (left := _compile_gap(builder, target, before, after, gap))]


def describe(options: Sequence[str]) -> str:
    return " and ".join(f"CONFIG_{name}=n" for name in options)


def _compile_gap(
    builder: Builder, target: Target, before: Tree, after: Tree, gap: Gap
) -> Gap | None:
    for options in gap.turn_off:
        builder.progress.say(f"compiling {gap.file} with {describe(options)}")
        off = (Option(name, "n", "review") for name in options)
        without, goal = target.as_variant("option-off", off), "prepare"
        try:
            with builder.configured(without, after) as kbuild:
                config = kbuild.config()
                if any(config.get(name, "n") != "n" for name in options):
                    continue  # Kconfig refuses.
                kbuild.make(goal)
                for goal in kbuild.listed(gap.users)[:MOST_OBJECTS]:
                    if _compiles_lines(kbuild, goal, after, gap):
                        return None
        except BuildFailed as failure:
            old = _same_error(failure.error, _error(builder, without, before, goal))
            error = failure.error or "make failed, and printed nothing"
            return dataclasses.replace(gap, turn_off=[options], error=error, error_is_old=old)
    return gap


def _compiles_lines(kbuild: Kbuild, name: str, tree: Tree, gap: Gap) -> bool:
    cmd_files.remove(kbuild.files, name)
    kbuild.make(name)
    using = [user for user in users.of(kbuild, gap.file) if user.name == name]
    branches = gaps.by_branch(tree, gap.file, gap.lines)
    return bool(using) and not gaps.not_taken(kbuild, using, gap.file, branches)


def _error(builder: Builder, target: Target, tree: Tree, goal: str) -> str | None:
    try:
        with builder.configured(target, tree) as kbuild:
            kbuild.make(goal)
    except BuildFailed as failure:
        return failure.error
    except BadInput:  # The tree cannot be configured, so it has no error to compare with.
        pass
    return None


def _same_error(new: str, old: str | None) -> bool:
    """Line numbers may differ."""
    if old is None:
        return False
    ours, theirs = diagnostics.first_error(new), diagnostics.first_error(old)
    return (ours.file, ours.text) == (theirs.file, theirs.text)
