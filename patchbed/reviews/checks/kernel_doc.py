"""Which complaints of the base's kernel-doc are new in the files that a patch touches."""

from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import linters
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.files import manual
from patchbed.reviews.patches import Patch, in_kernel
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result
from patchbed.source import search
from patchbed.suites.selftests import treefiles

SCRIPT = "scripts/kernel-doc"
# It has been Perl, then Python beside it, and then a link into tools/.
ITS_FILES = (SCRIPT, f"{SCRIPT}.py", "scripts/lib", "tools/docs", "tools/lib/python")
SUFFIXES = ".c", ".h"


class KernelDoc(Check[Patch]):
    name = "kernel-doc"
    rank = 5
    tools = ("perl", "python3")

    def command(self, patch: Patch, result: Result) -> list[str]:
        return [SCRIPT, "-none", "-Wall", *result.files]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base = plan.submission.base
        applies = _documented(patch) and base.repo.entries(base.id, [SCRIPT])
        return "its files have kernel-doc comments" if applies else None

    def run(self, patch: Patch, context: Context) -> Result:
        scripts = treefiles.export(context.submission.base, ITS_FILES)
        command = ["env", "PYTHONDONTWRITEBYTECODE=1", str(scripts / SCRIPT), "-none"]
        if "Wall" in treefiles.text(scripts, scripts / SCRIPT):  # since Linux 6.5
            command.append("-Wall")
        files = _documented(patch)
        # Their comments may have moved to the others, with the complaints about them.
        others = (one.old_path for one in patch.changes if one.path not in files)
        emptied = [name for name in others if name.endswith(SUFFIXES)]
        return linters.outcome(
            linters.new_complaints(self.name, command, patch, files, [scripts], emptied=emptied)
        )


def _documented(patch: Patch) -> list[str]:
    """Outside the kernel and its samples, /** often begins a comment for another tool."""
    names = (name for name in patch.files if name.endswith(SUFFIXES) and PLAIN_PATH.fullmatch(name))
    files = [name for name in names if "/**" in patch.read(name)]
    others = [name for name in files if not (in_kernel([name], "") or name.startswith("samples/"))]
    lines = search.containing(patch.after, (f"kernel-doc:: {one}" for one in others), manual.PAGES)
    in_manual = {line.text.split()[-1] for line in lines}
    return [name for name in files if name not in others or name in in_manual]


CHECK = KernelDoc()
