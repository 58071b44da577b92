"""What the checks of BPF's UAPI header share."""

from patchbed.reviews.check import Check
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.source.tree import Tree

HEADER = "include/uapi/linux/bpf.h"
COPY = f"tools/{HEADER}"


class BpfCheck(Check[Patch]):
    def why(self, patch: Patch, plan: Plan) -> str | None:
        paths = {path for change in patch.changes for path in (change.old_path, change.path)}
        return "it changes bpf.h" if paths & {HEADER, COPY} else None


def both(tree: Tree) -> tuple[str, str]:
    """Return the text of the header, and that of its copy."""
    return tree.repo.read(tree.id, HEADER), tree.repo.read(tree.id, COPY)
