"""Whether the scripts that a patch touches parse, and which of shellcheck's complaints are new."""

import re
from pathlib import Path

from patchbed import sandbox
from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import kinds, linters
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.trust import Trust

COMMAND = "shellcheck", "--norc", "--format=gcc", "--severity=warning"
# A comment in a script can silence shellcheck, and it refuses some that the shell takes.
PARSE = "bash", "-n", "-O", "extglob"


class Shellcheck(Check[Patch]):
    name = "shellcheck"
    rank = 6
    tools = ("bash", "shellcheck")

    def command(self, patch: Patch, result: Result) -> list[str]:
        return [*(COMMAND if result.ok else PARSE), *result.files]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it changes shell scripts" if _scripts(patch) else None

    def run(self, patch: Patch, context: Context) -> Result:
        scripts, trust = _scripts(patch), patch.after.trust
        new_errors, old_errors = list[Finding](), list[Finding]()
        for change in (change for change in patch.changes if change.path in scripts):
            if error := _syntax_error(change.path, patch.read(change.path), trust):
                is_old = _syntax_error(change.path, patch.read_old(change), trust)
                (old_errors if is_old else new_errors).append(error)
        if new_errors:
            return Result.failed("a script has a syntax error", new_errors)
        if old_errors:
            context.require_no_failure(self.name)
            reason = "bash cannot parse a script, nor without the patch"
            return Result.not_run(reason, old_errors, at_fault=Culprit.BASE)

        if new := linters.new_complaints(self.name, COMMAND, patch, scripts):
            return Result.warned(counted(len(new), "new complaint"), new).having_read(scripts)
        return Result.passed("no new complaint").having_read(scripts)


def _syntax_error(file: str, text: str, trust: Trust) -> Finding | None:
    status, printed = sandbox.attempt(PARSE, cwd=Path("/usr"), trust=trust, stdin=text)
    if not status:
        return None
    if not (error := re.search(r"line (\d+): (?!warning)(.*)", printed)):
        raise Unavailable("bash failed", [Finding(f"it ended with status {status}")])
    return Finding(error[2], file, int(error[1]))


def _scripts(patch: Patch) -> list[str]:
    names = filter(PLAIN_PATH.fullmatch, patch.files)
    return [name for name in names if kinds.of(patch, name) is kinds.SHELL]


CHECK = Shellcheck()
