"""Whether a patch's objects also compile for the 32-bit kernel of their architecture."""

from patchbed.arch import Arch
from patchbed.kconfig import fragments
from patchbed.reviews.compiling.variants import Variant, VariantCheck
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.source.tree import Tree


class Bits32(VariantCheck):
    name = "32-bit"
    rank = 1

    def why(self, patch: Patch, plan: Plan) -> str | None:
        possible = (_has_32_bits(plan.submission.base, target.arch) for target in plan.targets)
        return "it changes C files" if patch.kernel_files(".c", ".h") and any(possible) else None

    def variant(self, patch: Patch, context: Context) -> Variant | None:
        target = context.target()
        if not _has_32_bits(context.submission.base, target.arch):
            return None
        options = [o for line in target.arch.for_32_bits for o in fragments.parse(line, self.name)]
        return Variant(target.as_variant(self.name, options), options)


def _has_32_bits(tree: Tree, arch: Arch) -> bool:
    kconfig = f"arch/{arch.srcarch}/Kconfig"
    return bool(arch.for_32_bits and tree.repo.files_with(tree.id, "^config 64BIT", kconfig))


CHECK = Bits32()
