"""Compiling a patch's objects for another target than the kernel that boots."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import HostError
from patchbed.kbuild import cmd_files
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig.fragments import Option
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics, linting
from patchbed.reviews.compiling.linting import Output
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.source.tree import Tree

EARLIER_COMPILERS = "warnings", "clang", "32-bit"  # What they have found is not reported again.


@dataclass(frozen=True)
class Variant:
    target: Target
    needs: Sequence[Option] = ()  # It does not apply unless Kconfig grants these.
    as_modules: bool = False


class VariantCheck(Check[Patch]):
    """A warning that a plain make gives stops any build with CONFIG_WERROR, so a new one fails."""

    stage = Stage.VARIANTS

    @abstractmethod
    def variant(self, patch: Patch, context: Context) -> Variant | None: ...

    def run(self, patch: Patch, context: Context) -> Result:
        objects = context.compiled(patch).after.objects
        if not (objects and (variant := self.variant(patch, context))):
            return Result.moot("there is nothing to compile in this way")
        if not (after := self._output(context, variant, patch.after, objects, patch)):
            return Result.moot("this build has none of its objects")
        result = self._judge(patch, context, variant, after)
        return replace(result, target=f"{variant.target.arch.name} {self.name}")

    def _judge(self, patch: Patch, context: Context, variant: Variant, after: Output) -> Result:
        found = diagnostics.parse(after.lines)
        if not (found or after.error):
            return Result.passed("it compiles with no warning")
        evidence = context.compiled(patch)
        before = self._output(context, variant, patch.before, evidence.before.objects, patch)
        new = diagnostics.not_among(diagnostics.parse(before.lines if before else []), found)

        if errors := diagnostics.errors(new):
            if not context.unreported(patch, errors, *EARLIER_COMPILERS):
                context.require_no_failure(*EARLIER_COMPILERS, up_to=patch)
            return Result.failed("it does not compile", new)
        if after.error and not diagnostics.errors(found):
            at_fault = Culprit.SERIES if before and not before.error else Culprit.HOST
            return Result.not_run("make failed", [Finding(after.error)], at_fault=at_fault)
        if new := context.unreported(patch, new, *EARLIER_COMPILERS):
            if before or any((one.file, one.line) in patch.added for one in new):
                return Result.failed(counted(len(new), "new warning"), new)
            return Result.warned("warnings in old code, which was not compiled so before", new)
        if not after.error:
            return Result.passed("it compiles with no new warning")
        context.require_no_failure(self.name)
        return Result.warned(
            "it does not compile, nor without the patch", diagnostics.errors(found)[:1]
        )

    def _output(
        self, context: Context, variant: Variant, tree: Tree, objects: Sequence[str], patch: Patch
    ) -> Output | None:
        try:
            return state.load(_compiled(context.builder, variant, tree, objects) / "output", Output)
        except BuildFailed as failure:  # It has no compiler's error, so it may be the host's.
            if tree is patch.before:
                return Output.of(failure)
            if diagnostics.BROKEN_TOOL.search(failure.error):
                raise Unavailable("a build tool failed", [Finding(failure.error)]) from None
            return Output.of(failure)


@steps.cached("checks", version=2)
def _compiled(
    entry: Path, builder: Builder, variant: Variant, tree: Tree, objects: Sequence[str]
) -> None:
    """Keep what make printed, unless it failed for another reason than an error in the code."""
    builder.progress.say(f"compiling its objects: {variant.target.variant}")
    with builder.configured(variant.target, tree) as kbuild:
        if not all(option.is_met_by(kbuild.config()) for option in variant.needs):
            return
        if not (listed := kbuild.listed(objects, as_module=variant.as_modules)):
            return
        cmd_files.remove(kbuild.files, *listed)
        output = linting.make(kbuild, *listed)
        if broken := diagnostics.BROKEN_TOOL.search(output.error):
            raise HostError(broken[0])
        if output.error and not diagnostics.errors(diagnostics.parse(output.lines)):
            raise BuildFailed("kernel", output.lines, kbuild.log)
        if not (output.error or all(map(kbuild.files.is_file, listed))):
            raise HostError("make succeeded, but the compiler has made no object")
    state.save(entry / "output", output)
