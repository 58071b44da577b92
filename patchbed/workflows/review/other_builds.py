"""Whether a patch's objects also compile with clang, for 32 bits, and as modules."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, doctor, files
from patchbed.errors import BadInput, HostError
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kconfig import fragments
from patchbed.kconfig.fragments import Option
from patchbed.source.tree import Tree
from patchbed.workflows.review import cmd_files, diagnostics, gaps, linting
from patchbed.workflows.review.compiling import BROKEN_TOOL, Evidence
from patchbed.workflows.review.linting import Output
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import Step

CLANG, NARROW, MODULE = "clang", "32-bit", "module"
TAKES_CLANG = "scripts/Makefile.clang"


@dataclass(frozen=True)
class _Variant:
    name: str
    builder: Builder
    needs: Sequence[Option] = ()  # It does not apply unless Kconfig grants these.


def check(step: Step, evidence: Evidence, builder: Builder, *, base: Tree) -> list[Check]:
    """A check is left out where that build would have none of the objects."""
    if not evidence.objects:
        return []
    found = (_check(v, step, evidence.objects, base) for v in _variants(evidence, builder, base))
    return list(filter(None, found))


def _variants(evidence: Evidence, builder: Builder, base: Tree) -> Iterator[_Variant]:
    toolchain, arch = builder.toolchain, builder.toolchain.arch
    if "clang" not in toolchain.cc and base.repo.entries(base.id, [TAKES_CLANG]):
        variables = (*toolchain.variables, f"CC={doctor.clang().name}")
        with contextlib.suppress(BadInput):  # It is missing, which the boot will say.
            clang = dataclasses.replace(toolchain, variables=variables)
            yield _Variant(CLANG, dataclasses.replace(builder.apart(CLANG), toolchain=clang))
    narrow = [option for line in arch.for_32_bits for option in fragments.parse(line, NARROW)]
    if narrow and base.repo.files_with(base.id, "^config 64BIT", f"arch/{arch.srcarch}/Kconfig"):
        yield _Variant(NARROW, builder.apart(NARROW, narrow), narrow)
    if modular := [Option(name, "m", MODULE) for name in evidence.tristates]:
        yield _Variant(MODULE, builder.apart(MODULE, modular))


def _check(variant: _Variant, step: Step, objects: Sequence[str], base: Tree) -> Check | None:
    try:
        if not (after := _output(variant, step.after, objects, base)):
            return None
        before = functools.partial(_output, variant, step.before, objects, base)
        return _judge(variant.name, step, after, before)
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


def _output(variant: _Variant, tree: Tree, objects: Sequence[str], base: Tree) -> Output | None:
    builder = variant.builder

    def fill(entry: Path) -> None:
        builder.progress.say(f"compiling its objects: {variant.name}")
        if builder.confines(tree) and not builder.confines(base):
            _prepare(variant, base)
        output = _compile(variant, tree, objects)
        if output and (broken := BROKEN_TOOL.search(output.error)):
            raise HostError(broken[0])
        files.save(entry / "output", {"output": output and dataclasses.asdict(output)})

    entry = cache.entry("checks", builder.key(tree, variant.name, objects), fill)
    saved = files.load(entry / "output")["output"]
    return Output(**saved) if saved else None


def _compile(variant: _Variant, tree: Tree, objects: Sequence[str]) -> Output | None:
    try:
        with variant.builder.configured_tree(tree) as kbuild:
            config = kbuild.config()
            if not all(option.is_met_by(config) for option in variant.needs):
                return None
            listed = kbuild.listed(objects, as_module=variant.name == MODULE)
            cmd_files.remove(kbuild, listed)
            return linting.make(kbuild, *listed) if listed else None
    except BuildFailed as failure:
        return Output.of(failure)


def _prepare(variant: _Variant, base: Tree) -> None:
    """The sandbox starts from a copy of the base's objects, which later reviews will find too."""

    def fill(_entry: Path) -> None:
        with contextlib.suppress(BuildFailed), variant.builder.configured_tree(base) as kbuild:
            kbuild.make("prepare")

    cache.entry("checks", variant.builder.key_for_any_config(base, variant.name), fill)
