"""The checks of each patch that need no guest."""

import functools
from collections.abc import Sequence

from patchbed.build.builder import Builder
from patchbed.build.make import BuildFailed
from patchbed.errors import BadInput, Error, HostError
from patchbed.source.history import History
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.workflows.review import compiling, file_checks, fixes, style, uapi, wiring
from patchbed.workflows.review.model import Check, Culprit
from patchbed.workflows.review.step import Step
from patchbed.workflows.review.subject import needs_sign_off


def check(
    steps: Sequence[Step], series: Series, builder: Builder, history: History | None, *, total: int
) -> Culprit | None:
    """Add the checks to each step's review. `total` counts the patches that did not apply, too.

    If the last step did not build, return who is at fault.
    """
    if not steps:
        return None
    base, complete = steps[0].before, len(steps) == total
    lenient = builder.with_optional()  # An option may not exist until the last patch.
    signed = needs_sign_off(series, base.base)
    results: dict[Step, compiling.Evidence | Error] = {}
    for step in steps:
        builder.progress.say(f"patch {step.review.number}/{total}: {step.review.subject}")
        last = complete and step is steps[-1]
        results[step] = result = compiling.examine(step, builder if last else lenient)
        if last and isinstance(result, BadInput):
            _require_users_options(base, step.after, series, builder)
        step.review.checks += style.check(step, builder, base=base, signed=signed)

    try:
        compiling.close_gaps(results, builder if complete else lenient)
    except Error as error:
        results[steps[-1]] = error

    @functools.cache
    def base_builds() -> bool:
        try:
            lenient.build(base)
        except (BuildFailed, BadInput, HostError):
            return False
        return True

    built: list[Check] = []
    for step, result in results.items():
        built = compiling.judge(step, result, base_builds)
        confined = builder.confines(step.after)
        step.review.checks += [
            *built,
            *uapi.check(step, base=base, confined=confined),
            *fixes.check(step.review.message, history),
            *file_checks.kernel_doc(step, base=base, confined=confined),
            *file_checks.shellcheck(step, confined=confined),
            *wiring.check(step, final=steps[-1].after),
        ]
    return built[0].at_fault if isinstance(results[steps[-1]], Error) else None


def _require_users_options(base: Tree, patched: Tree, series: Series, builder: Builder) -> None:
    """Raise BadInput if the user asks for options that Kconfig grants in neither tree."""
    users = builder.with_optional(on=series.fragments)
    try:
        with users.configured_tree(base):
            return
    except BadInput:
        with users.configured_tree(patched):
            return
