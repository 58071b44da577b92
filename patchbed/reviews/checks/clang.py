"""Whether a patch's objects also compile with clang."""

from dataclasses import replace

from patchbed import doctor
from patchbed.reviews.compiling.variants import Variant, VariantCheck
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan

TAKES_CLANG = "scripts/Makefile.clang"


class Clang(VariantCheck):
    name = "clang"

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base, is_gcc = plan.submission.base, "clang" not in plan.targets[0].toolchain.cc
        if is_gcc and patch.kernel_files(".c", ".h") and base.repo.entries(base.id, [TAKES_CLANG]):
            return "it changes C files, and the tree supports clang"
        return None

    def variant(self, patch: Patch, context: Context) -> Variant:
        context.require_tool(program := doctor.clang().name)
        target = context.target().as_variant(self.name)
        variables = (*target.toolchain.variables, f"CC={program}")
        return Variant(replace(target, toolchain=replace(target.toolchain, variables=variables)))


CHECK = Clang()
