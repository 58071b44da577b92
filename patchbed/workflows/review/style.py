"""checkpatch.pl, as the tree has it."""

import json
import os
import re
from pathlib import Path

from patchbed import cache, sandbox
from patchbed.build.builder import Builder
from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.source import commits
from patchbed.workflows.review.model import Check, Finding, Status, counted
from patchbed.workflows.review.step import Step

NAME = "checkpatch"
SCRIPT = "scripts/checkpatch.pl"
COMPLAINT = re.compile(r"^(.*?):(\d*): ((?:ERROR|WARNING|CHECK): .*)", re.MULTILINE)


def check(step: Step, builder: Builder, *, signed: bool) -> Check:
    """A series that was mailed must be `signed`. One's own is signed when it is sent."""
    tree, repo = step.after, step.after.repo
    if not (script := repo.read(tree.id, SCRIPT)):
        return Check(NAME, Status.NOT_RUN, f"the tree has no {SCRIPT}")
    if tree.untrusted_series and script != repo.read(step.before.id, SCRIPT):
        return Check(NAME, Status.NOT_RUN, f"the patch changes {SCRIPT}, and cannot judge itself")
    options = ["--strict", "--terse", "--showfile", *["--no-signoff"] * (not signed)]

    def fill(entry: Path) -> None:
        mail = commits.as_mail(repo, step.commit)
        # Its status does not tell a complaint from a failure to run. Its output does.
        command = ["sh", "-c", 'perl "$@" 2>&1; true', "sh", SCRIPT, *options, "-"]
        with repo.locked(builder.progress):
            builder.check_out(tree)
            output = sandbox.run_script(
                command, cwd=repo.checkout, confined=builder.confines(tree), stdin=os.fsencode(mail)
            )
        (entry / "output").write_text(json.dumps(output))

    try:
        entry = cache.entry(
            "checks", cache.digest(NAME, step.commit, options, tree.untrusted_series), fill
        )
    except (CommandFailed, BadInput) as error:
        return Check(NAME, Status.NOT_RUN, str(error))
    return judge(json.loads((entry / "output").read_text()))


def judge(output: str) -> Check:
    findings = tuple(_finding(*complaint) for complaint in COMPLAINT.findall(output))
    if not findings:  # With --terse, a clean patch gets no word at all.
        if output.strip():
            return Check(NAME, Status.NOT_RUN, output.strip().splitlines()[0])
        return Check(NAME, Status.PASSED, "no complaint")
    errors = sum(finding.text.startswith("ERROR") for finding in findings)
    reason = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'lesser complaint')}"
    return Check(NAME, Status.FAILED if errors else Status.WARNED, reason, findings)


def _finding(file: str, line: str, text: str) -> Finding:
    if file in ("", "-"):
        return Finding(text)
    # This one is about a whole file, and its number counts the lines of the mail.
    return Finding(text, file, 0 if "does MAINTAINERS need updating" in text else int(line or 0))
