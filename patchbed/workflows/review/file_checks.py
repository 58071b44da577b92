"""Tools that read one file at a time: kernel-doc and shellcheck. Only new complaints count."""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from patchbed import doctor, sandbox
from patchbed.errors import Error
from patchbed.source.tree import Tree
from patchbed.suites.selftests import treefiles
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import Step

KERNEL_DOC = "scripts/kernel-doc"
# It has been Perl, then Python beside it, and then a link into tools/.
KERNEL_DOC_FILES = (KERNEL_DOC, f"{KERNEL_DOC}.py", "scripts/lib", "tools/docs", "tools/lib/python")
COMPLAINT = re.compile(r"^(?:(?:Warning|Error): )?(\S+?):(\d+)(?::\d+)?:? (.+)", re.MULTILINE)


def kernel_doc(step: Step, *, base: Tree) -> list[Check]:
    """As the base has it, so that a series cannot change what it is judged by."""
    after = step.after
    files = [name for name in step.files(".c", ".h") if "/**" in after.repo.read(after.id, name)]
    if not (files and base.repo.entries(base.id, [KERNEL_DOC])):
        return []
    tools = treefiles.export(base, KERNEL_DOC_FILES)
    command = ["env", "PYTHONDONTWRITEBYTECODE=1", str(tools / KERNEL_DOC), "-none"]
    return [_compare("kernel-doc", command, step, files, read=[tools])]


def shellcheck(step: Step) -> list[Check]:
    names = step.after.repo.changed_files(step.before.id, step.after.id, deleted=False)
    if not (files := [name for name in names if re.fullmatch(r"\w[\w./+,-]*\.sh", name)]):
        return []
    if doctor.SHELLCHECK.problem():
        advice = doctor.advice([doctor.SHELLCHECK])
        return [Check("shellcheck", Status.NOT_RUN, "it is missing", (), Culprit.HOST, advice)]
    command = ["shellcheck", "--norc", "--format=gcc", "--severity=warning"]
    return [_compare("shellcheck", command, step, files)]


def _compare(
    name: str,
    command: Sequence[str],
    step: Step,
    files: Sequence[str],
    *,
    read: Sequence[Path] = (),
) -> Check:
    def complaints(tree: Tree) -> list[Finding]:
        entries = tree.repo.entries(tree.id, files)
        if not (present := [file for file, entry in entries.items() if entry.startswith("100")]):
            return []
        with tempfile.TemporaryDirectory() as folder:
            tree.repo.extract(tree.id, present, Path(folder))
            line = ["sh", "-c", '"$@" 2>&1; echo $?', "sh", *command, *present]
            printed = sandbox.run_script(line, cwd=Path(folder), trust=step.after.trust, read=read)
        output, _, status = printed.rstrip().rpartition("\n")
        found = [
            Finding(text, at, int(n)) for at, n, text in COMPLAINT.findall(output) if at in present
        ]
        if status != "0" and not found:
            raise Error(f"it ended with status {status}\n{output}")
        return found

    try:
        old = Counter((found.file, found.text) for found in complaints(step.before))
        new = []
        for found in complaints(step.after):
            old[found.file, found.text] -= 1
            new += [found] if old[found.file, found.text] < 0 else []
    except Error as error:
        return Check(name, Status.NOT_RUN, f"{name} failed", (Finding(str(error)),), Culprit.HOST)
    if new:
        return Check(name, Status.WARNED, counted(len(new), "new complaint"), tuple(new))
    return Check(name, Status.PASSED, "no new complaint")
