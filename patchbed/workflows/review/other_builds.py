"""Whether a patch's objects also compile with clang, for 32 bits, and as modules."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import doctor, state, steps
from patchbed.errors import BadInput, HostError
from patchbed.kbuild import cmd_files
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments
from patchbed.kconfig.fragments import Option
from patchbed.source.tree import Tree
from patchbed.workflows.review import diagnostics, gaps, linting
from patchbed.workflows.review.compiling import BROKEN_TOOL, Evidence
from patchbed.workflows.review.linting import Output
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import Step

CLANG, NARROW, MODULE = "clang", "32-bit", "module"
TAKES_CLANG = "scripts/Makefile.clang"


@dataclass(frozen=True)
class _Variant:
    name: str
    target: Target
    needs: Sequence[Option] = ()  # It does not apply unless Kconfig grants these.


def check(
    step: Step, evidence: Evidence, builder: Builder, target: Target, *, base: Tree
) -> list[Check]:
    """A check is left out where that build would have none of the objects."""
    if not evidence.objects:
        return []
    found = (_check(builder, v, step, evidence.objects) for v in _variants(evidence, target, base))
    return list(filter(None, found))


def _variants(evidence: Evidence, target: Target, base: Tree) -> Iterator[_Variant]:
    toolchain, arch = target.toolchain, target.arch
    if "clang" not in toolchain.cc and base.repo.entries(base.id, [TAKES_CLANG]):
        variables = (*toolchain.variables, f"CC={doctor.clang().name}")
        with contextlib.suppress(BadInput):  # It is missing, which the boot will say.
            clang = dataclasses.replace(toolchain, variables=variables)
            yield _Variant(CLANG, dataclasses.replace(target.as_variant(CLANG), toolchain=clang))
    narrow = [option for line in arch.for_32_bits for option in fragments.parse(line, NARROW)]
    if narrow and base.repo.files_with(base.id, "^config 64BIT", f"arch/{arch.srcarch}/Kconfig"):
        yield _Variant(NARROW, target.as_variant(NARROW, narrow), narrow)
    if modular := [Option(name, "m", MODULE) for name in evidence.tristates]:
        yield _Variant(MODULE, target.as_variant(MODULE, modular))


def _check(builder: Builder, variant: _Variant, step: Step, objects: Sequence[str]) -> Check | None:
    def output(tree: Tree) -> Output | None:
        return state.load(_compiled(builder, variant, tree, objects) / "output", Output)

    try:
        if not (after := output(step.after)):
            return None
        return _judge(variant.name, step, after, functools.partial(output, step.before))
    except (HostError, BadInput) as error:
        return Check(variant.name, Status.NOT_RUN, error.summary, at_fault=Culprit.HOST)


def _judge(name: str, step: Step, after: Output, get_before: Callable[[], Output | None]) -> Check:
    """A warning that a plain make gives stops any build with CONFIG_WERROR, so it fails."""
    if not after.error and not diagnostics.parse(after.lines):
        return Check(name, Status.PASSED, "it compiles with no warning")
    before = get_before()
    if new := diagnostics.new(before.lines if before else [], after.lines):
        if diagnostics.errors(new):
            return Check(name, Status.FAILED, "it does not compile", tuple(new), Culprit.SERIES)
        added = gaps.added_code(step)
        if not before and not any(one.line in added.get(one.file, ()) for one in new):
            reason = "it warns of older lines, which were not compiled so before"
            return Check(name, Status.WARNED, reason, tuple(new))
        reason = counted(len(new), "new warning")
        return Check(name, Status.FAILED, reason, tuple(new), Culprit.SERIES)
    if not after.error:
        return Check(name, Status.PASSED, "it compiles with no new warning")
    findings = (diagnostics.first_error(after.error),)
    if before and before.error:
        return Check(name, Status.WARNED, "it does not compile, nor without the patch", findings)
    return Check(
        name, Status.FAILED, "it does not compile", (Finding(after.error),), Culprit.SERIES
    )


@steps.cached("checks")
def _compiled(
    entry: Path, builder: Builder, variant: _Variant, tree: Tree, objects: Sequence[str]
) -> None:
    builder.progress.say(f"compiling its objects: {variant.name}")
    if output := _compile(builder, variant, tree, objects):
        if broken := BROKEN_TOOL.search(output.error):
            raise HostError(broken[0])
        state.save(entry / "output", output)


def _compile(
    builder: Builder, variant: _Variant, tree: Tree, objects: Sequence[str]
) -> Output | None:
    try:
        with builder.configured(variant.target, tree) as kbuild:
            config = kbuild.config()
            if not all(option.is_met_by(config) for option in variant.needs):
                return None
            listed = kbuild.listed(objects, as_module=variant.name == MODULE)
            cmd_files.remove(kbuild.files, *listed)
            return linting.make(kbuild, *listed) if listed else None
    except BuildFailed as failure:
        return Output.of(failure)
