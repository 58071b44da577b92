"""Whether a patch's built-in objects also compile as modules, where they can be."""

from patchbed.kconfig.fragments import Option
from patchbed.reviews.compiling.variants import Variant, VariantCheck
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan


class Module(VariantCheck):
    name = "module"
    rank = 2

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "its C files may be under a tristate" if patch.kernel_files(".c", ".h") else None

    def variant(self, patch: Patch, context: Context) -> Variant | None:
        options = [Option(name, "m", self.name) for name in context.compiled(patch).tristates]
        target = context.target().as_variant(self.name, options)
        return Variant(target, as_modules=True) if options else None


CHECK = Module()
