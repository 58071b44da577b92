"""checkpatch.pl, as the base has it."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from patchbed import sandbox, state, steps
from patchbed.errors import BadInput, HostError
from patchbed.kbuild.builder import Builder
from patchbed.source import commits
from patchbed.source.tree import Tree
from patchbed.workflows.review import maintainers
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import Step

NAME = "checkpatch"
SCRIPT = "scripts/checkpatch.pl"
# These are always the base's, so that a series cannot change what it is judged by.
RULES = (
    SCRIPT,
    ".checkpatch.conf",
    ".scripts/.checkpatch.conf",
    "scripts/const_structs.checkpatch",
    "scripts/spelling.txt",
)
NEW_FILE = "does MAINTAINERS need updating"
COMPLAINT = re.compile(r"^(.*?):(\d*): ((?:ERROR|WARNING|CHECK): .*)", re.MULTILINE)


def check(step: Step, builder: Builder, *, base: Tree, signed: bool) -> list[Check]:
    """There is no check if the base has no checkpatch.pl. `signed` asks for a sign-off."""
    repo = base.repo
    if not repo.read(base.id, SCRIPT):
        return []
    options = ["--strict", "--terse", "--showfile", *([] if signed else ["--no-signoff"])]
    options += ["--ignore=UNKNOWN_COMMIT_ID"]  # It sees no history here. fixes.py does.
    try:
        entry = _complaints(builder, base, step.after, step.commit, options)
        output = state.read(entry / "complaints", str)
        return [judge(output, functools.partial(_has_maintainer, step.after))]
    except BadInput as error:
        return [_not_run("the tree cannot be checked out", error, Culprit.SERIES)]
    except HostError as error:
        return [_not_run("checkpatch.pl failed", error, Culprit.HOST)]


@steps.cached("checks", tools=["perl"])
def _complaints(
    entry: Path, builder: Builder, base: Tree, tree: Tree, commit: str, options: list[str]
) -> None:
    repo = tree.repo
    mail = os.fsencode(commits.as_mail(repo, commit))
    command = ["sh", "-c", 'perl "$@" 2>&1; printf "\\n$?"', "sh", SCRIPT, *options, "-"]
    with repo.locked(builder.progress):
        builder.check_out(_with_rules_of(base, tree))
        printed = sandbox.run_script(command, cwd=repo.checkout, trust=tree.trust, stdin=mail)
    output, _, status = printed.rpartition("\n")
    # With --terse, a clean patch gets no output at all. Complaints come with status 1.
    clean = status == "0" and not output.strip()
    if not clean and not (status in ("0", "1") and COMPLAINT.search(output)):
        raise HostError(f"it ended with status {status}\n{output.strip()}".strip())
    state.save(entry / "complaints", output)


def judge(output: str, has_maintainer: Callable[[str], bool] = lambda file: False) -> Check:
    findings = tuple(
        _finding(file, line, text)
        for file, line, text in COMPLAINT.findall(output)
        if not (NEW_FILE in text and has_maintainer(file))
    )
    if not findings:
        return Check(NAME, Status.PASSED, "no complaint")
    errors = sum(finding.text.startswith("ERROR") for finding in findings)
    reason = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'other complaint')}"
    if errors:
        return Check(NAME, Status.FAILED, reason, findings, Culprit.SERIES)
    return Check(NAME, Status.WARNED, reason, findings)


def _has_maintainer(tree: Tree, file: str) -> bool:
    """checkpatch asks without looking. THE REST, which covers every file, does not count."""
    entries = maintainers.kin(tree.repo.read(tree.id, "MAINTAINERS"), file)
    return any("*" not in entry for entry in entries) and file in tree.repo.entries(tree.id, [file])


def _not_run(reason: str, error: Exception, at_fault: Culprit) -> Check:
    return Check(NAME, Status.NOT_RUN, reason, (Finding(str(error)),), at_fault)


def _with_rules_of(base: Tree, tree: Tree) -> Tree:
    """The tree, with the base's RULES. The caller must hold the repository's lock."""
    repo, restored = tree.repo, tree.id
    for file in {*RULES} & {*repo.changed_files(base.id, tree.id)}:
        restored = repo.with_file(restored, file, repo.read(base.id, file))
    return dataclasses.replace(tree, id=restored)


def _finding(file: str, line: str, text: str) -> Finding:
    if file in ("", "-"):
        return Finding(text)
    # This complaint is about a whole file, and its number is that of a line in the mail.
    return Finding(text, file, 0 if NEW_FILE in text else int(line or 0))
