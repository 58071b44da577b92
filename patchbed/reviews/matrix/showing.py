"""Giving the result of a build what it takes to see its findings again, with plain make."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from patchbed import toolchain
from patchbed.errors import Error
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments
from patchbed.kconfig.parsing import Kconfig
from patchbed.reviews import recipes
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import Context
from patchbed.reviews.matrix.matrix import Matrix, object_of
from patchbed.reviews.matrix.rows import ALL, LEAST, Row
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch, in_kernel
from patchbed.reviews.results import Result


def in_row(
    matrix: Matrix, row: Row, result: Result, *goals: str, log: Sequence[str] = ()
) -> Result:
    """`goals` are for make, and `log` is what it printed."""
    shown = _with_files(matrix.context, matrix.patch, row.target, result, log)
    return replace(shown, command=row.recipe(*goals), target=row.name)


def in_booted_config(context: Context, patch: Patch, result: Result, log: Sequence[str]) -> Result:
    """That config has hundreds of options, so allmodconfig stands in for it where it can."""
    matrix, target = Matrix(context, patch), context.target(patch)
    printed = [line for one in result.findings for line in one.detail.split("\n")]
    if objects := list(map(object_of, in_kernel(diagnostics.sources(printed), ".c", ".S"))):
        with contextlib.suppress(Error, Unavailable):
            row = matrix.start(matrix.usual, ALL).compiling(objects)
            if {*result.findings} <= {*(found := matrix.after(row)).findings}:
                return in_row(matrix, row, result, *found.objects, log=found.output.lines)
    options = _chosen_options(context, patch, target)
    goals = objects or ["vmlinux", *(["modules"] if "MODULES=y" in options else [])]
    command = recipes.make(target.toolchain, LEAST, options, goals)
    return replace(_with_files(context, patch, target, result, log), command=command)


def _chosen_options(context: Context, patch: Patch, target: Target) -> list[str]:
    """Return those that are on and have a prompt. Kconfig derives the rest from them."""
    with contextlib.suppress(Error), context.builder.configured(target, patch.after) as kbuild:
        entries = Kconfig.of(patch.after, target.arch).entries
        asked = fragments.last_of_each([*target.config.minimal, *target.config.extra])
        return [
            f"{name}={value}"
            for name, value in kbuild.config().items()
            if value in ("y", "m") or (value.isdecimal() and name in asked)
            if any(entry.prompt is not None for entry in entries.get(name, ()))
        ]
    return ["EXPERT=y"]  # Kconfig itself fails.


def _with_files(
    context: Context, patch: Patch, target: Target, result: Result, log: Sequence[str]
) -> Result:
    config = compiler = ""
    with contextlib.suppress(Error):  # The finding may be that Kconfig fails.
        compiler = toolchain.version(target.toolchain.cc)
        with context.builder.configured(target, patch.after) as kbuild:
            config = context.keep("config", kbuild.files.text(".config"))
    return replace(
        result, compiler=compiler, config=config, log=context.keep("log", "\n".join(log))
    )
