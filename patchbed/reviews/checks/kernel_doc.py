"""Which complaints of the base's kernel-doc are new in the files that a patch touches."""

from patchbed.reviews import linters
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result, counted
from patchbed.suites.selftests import treefiles

SCRIPT = "scripts/kernel-doc"
# It has been Perl, then Python beside it, and then a link into tools/.
ITS_FILES = (SCRIPT, f"{SCRIPT}.py", "scripts/lib", "tools/docs", "tools/lib/python")


class KernelDoc(Check[Patch]):
    name = "kernel-doc"
    rank = 5
    tools = ("perl", "python3")

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base = plan.submission.base
        applies = _documented(patch) and base.repo.entries(base.id, [SCRIPT])
        return "its files have kernel-doc comments" if applies else None

    def run(self, patch: Patch, context: Context) -> Result:
        scripts = treefiles.export(context.submission.base, ITS_FILES)
        command = ["env", "PYTHONDONTWRITEBYTECODE=1", str(scripts / SCRIPT), "-none"]
        if new := linters.new_complaints(self.name, command, patch, _documented(patch), [scripts]):
            return Result.warned(counted(len(new), "new complaint"), new)
        return Result.passed("no new complaint")


def _documented(patch: Patch) -> list[str]:
    return [name for name in patch.kernel_files(".c", ".h") if "/**" in patch.read(name)]


CHECK = KernelDoc()
