"""Which maintainers a mailed patch did not go to, by the base's get_maintainer.pl."""

import os
from email.utils import parseaddr

from patchbed import sandbox
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.people import among, author_of
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source.envelope import Person
from patchbed.suites.selftests import treefiles

SCRIPT = "scripts/get_maintainer.pl"
READS = SCRIPT, "MAINTAINERS", ".mailmap", ".get_maintainer.ignore"
OFFLINE = "--no-tree", "--no-git-fallback", "--no-fixes", "--no-rolestats"
ONLY_MAINTAINERS = "--no-l", "--no-r"


class Cc(Check[Patch]):
    name = "Cc"
    rank = 3
    tools = ("perl",)
    is_style, needs_tree = True, False

    def command(self, patch: Patch, result: Result) -> list[str]:
        return [SCRIPT, *ONLY_MAINTAINERS, "--file", *(patch.files or ["THE-FILES"])]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base, was_sent = plan.submission.base, patch.envelope and patch.envelope.recipients
        return "it was sent by mail" if was_sent and base.repo.entries(base.id, [SCRIPT]) else None

    def run(self, patch: Patch, context: Context) -> Result:
        assert patch.envelope
        base = context.submission.base
        folder, mail = treefiles.export(base, READS), patch.mail

        def ask(*options: str) -> str:
            command, stdin = ["perl", SCRIPT, *OFFLINE, *options], os.fsencode(mail)
            return sandbox.run_script(command, cwd=folder, trust=patch.after.trust, stdin=stdin)

        # A file may have no maintainer, but every file has a mailing list.
        if "@" not in (printed := ask(*ONLY_MAINTAINERS)) and "@" not in ask():
            return Result.not_run("get_maintainer.pl names nobody, not even a mailing list")
        reached = [author_of(patch), patch.envelope.sender, *patch.envelope.recipients]
        maintainers = (Person(*parseaddr(line)) for line in printed.splitlines() if "@" in line)
        if absent := [Finding(str(one)) for one in maintainers if not among(one, reached)]:
            return Result.warned(f"it was not sent to {counted(len(absent), 'maintainer')}", absent)
        return Result.passed("it went to every maintainer")


CHECK = Cc()
