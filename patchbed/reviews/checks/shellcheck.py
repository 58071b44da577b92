"""Which of shellcheck's complaints are new in the scripts that a patch touches."""

from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import kinds, linters
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result, counted

COMMAND = "shellcheck", "--norc", "--format=gcc", "--severity=warning"
SYNTAX_ERROR = "[SC1072]"  # It stops reading a script there.


class Shellcheck(Check[Patch]):
    name = "shellcheck"
    rank = 6
    tools = ("shellcheck",)

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it changes shell scripts" if _scripts(patch) else None

    def run(self, patch: Patch, context: Context) -> Result:
        new = linters.new_complaints(self.name, COMMAND, patch, scripts := _scripts(patch))
        if any(finding.text.endswith(SYNTAX_ERROR) for finding in new):
            return Result.failed("a script has a syntax error", new)
        if new:
            return Result.warned(counted(len(new), "new complaint"), new).having_read(scripts)
        return Result.passed("no new complaint").having_read(scripts)


def _scripts(patch: Patch) -> list[str]:
    names = filter(PLAIN_PATH.fullmatch, patch.files)
    return [name for name in names if kinds.of(patch, name) is kinds.SHELL]


CHECK = Shellcheck()
