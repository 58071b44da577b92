"""The checks of each patch that need no guest."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from patchbed.errors import BadInput, Error, HostError
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.source.history import History
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.workflows.review import (
    abi,
    compiling,
    file_checks,
    fixes,
    other_builds,
    people,
    style,
    uapi,
    wiring,
)
from patchbed.workflows.review.model import Check, Culprit
from patchbed.workflows.review.step import Step, leading
from patchbed.workflows.review.subject import needs_sign_off


@dataclass(frozen=True)
class Built:
    steps: Sequence[Step] = ()  # those that build
    modules: Sequence[str] = ()  # that have their code
    last_fails_for: Culprit | None = None


def check(
    steps: Sequence[Step],
    series: Series,
    builder: Builder,
    target: Target,
    history: History | None,
    *,
    total: int,
) -> Built:
    """Add the checks to each step's review. `total` counts the patches that did not apply, too."""
    if not steps:
        return Built()
    base, complete = steps[0].before, len(steps) == total
    lenient = target.lenient()  # An option may not exist until the last patch.
    signed = needs_sign_off(series, base.base)
    results: dict[Step, compiling.Evidence | Error] = {}
    alone = {step: leading(steps[:number]) for number, step in enumerate(steps[:-1], start=1)}
    alone[steps[-1]] = steps[-1]  # Its kernel is the one that boots, and that `build` finds.
    earlier = base
    for step in steps:
        builder.progress.say(f"patch {step.review.number}/{total}: {step.review.subject}")
        last = complete and step is steps[-1]
        its_target = target if last else lenient
        result = compiling.examine(alone[step], builder, its_target, earlier=earlier, keep=last)
        results[step], earlier = result, alone[step].after
        if last and isinstance(result, BadInput):
            _require_users_options(base, step.after, series, builder, target)
        step.review.checks += style.check(alone[step], builder, base=base, signed=signed)

    try:
        compiling.close_gaps(results, builder, target if complete else lenient)
    except Error as error:
        results[steps[-1]] = error

    @functools.cache
    def base_builds() -> bool:
        try:
            builder.build(lenient, base)
        except (BuildFailed, BadInput, HostError):
            return False
        return True

    built: list[Check] = []
    envelopes = dict(zip(steps, series.envelopes, strict=False))
    evidence = {
        s: result for s, result in results.items() if isinstance(result, compiling.Evidence)
    }
    for step, result in results.items():
        built = compiling.judge(step, result, target.config, base_builds)
        step.review.checks += [
            *built,
            *(
                other_builds.check(alone[step], evidence[step], builder, target, base=base)
                if step in evidence
                else ()
            ),
            *uapi.check(step, base=base),
            *abi.check(alone[step], builder, target.toolchain, base=base),
            *fixes.check(step.review.message, history),
            *people.check(step, envelopes.get(step), base=base),
            *file_checks.kernel_doc(step, base=base),
            *file_checks.shellcheck(step),
            *wiring.check(step, final=steps[-1].after),
        ]
    modules = sorted({name for found in evidence.values() for name in found.modules})
    return Built(list(evidence), modules, None if steps[-1] in evidence else built[0].at_fault)


def _require_users_options(
    base: Tree, patched: Tree, series: Series, builder: Builder, target: Target
) -> None:
    """Raise BadInput if the user asks for options that Kconfig grants in neither tree."""
    users = target.lenient(series.fragments(base.base))
    try:
        with builder.configured(users, base):
            return
    except BadInput:
        with builder.configured(users, patched):
            return
