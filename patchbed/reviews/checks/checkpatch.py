"""checkpatch.pl, as the base has it."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path

from patchbed import sandbox, state, steps
from patchbed.kbuild.builder import Builder
from patchbed.reviews import maintainers
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source.series import Series
from patchbed.source.tree import Tree

SCRIPT = "scripts/checkpatch.pl"
# These are always the base's, so that a series cannot change what it is judged by.
RULES = (
    SCRIPT,
    ".checkpatch.conf",
    ".scripts/.checkpatch.conf",
    "scripts/const_structs.checkpatch",
    "scripts/spelling.txt",
)
# It sees no history here, and would take any long hex number for a commit. "Fixes" has the history.
OPTIONS = "--strict", "--terse", "--showfile", "--ignore=UNKNOWN_COMMIT_ID,GIT_COMMIT_ID"
# --terse alone leaves out the summary of a clean patch, which a silent script would be taken for.
WITH_SUMMARY = "--summary", "--quiet"
SUMMARY = re.compile(r"total: 0 errors, 0 warnings")
NEW_FILE = "does MAINTAINERS need updating"
COMPLAINT = re.compile(r"^(.*?):(\d*): ((?:ERROR|WARNING|CHECK): .*)", re.MULTILINE)


class Checkpatch(Check[Patch]):
    name = "checkpatch"
    tools = ("perl",)
    is_style, needs_tree = True, False

    def command(self, patch: Patch, result: Result) -> list[str]:
        return [SCRIPT, "--strict", "--git", "HEAD"]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base = plan.submission.base
        return "the base has checkpatch.pl" if base.repo.entries(base.id, [SCRIPT]) else None

    def run(self, patch: Patch, context: Context) -> Result:
        base = context.submission.base
        signed = needs_sign_off(context.submission.series, base.base)
        # The check of sign-offs knows more, and a missing one is to be reported once.
        signed &= ("sign-off", patch.number) not in ((t.check, t.patch) for t in context.plan.tasks)
        options = [*OPTIONS, *WITH_SUMMARY, *([] if signed else ["--no-signoff"])]
        entry = _complaints(context.builder, base, patch.after, patch.mail, options)
        output = state.read(entry / "complaints", str)
        return judge(output, functools.partial(_has_maintainer, patch.after))


def judge(output: str, has_maintainer: Callable[[str], bool] = lambda file: False) -> Result:
    findings = [
        _finding(file, line, text)
        for file, line, text in COMPLAINT.findall(output)
        if not (NEW_FILE in text and has_maintainer(file))
    ]
    if not findings:
        return Result.passed("no complaint")
    errors = sum(finding.text.startswith("ERROR") for finding in findings)
    if not errors:
        return Result.warned(counted(len(findings), "complaint"), findings)
    others = f" and {counted(more, 'other complaint')}" if (more := len(findings) - errors) else ""
    return Result.failed(f"{counted(errors, 'error')}{others}", findings)


@steps.cached("checks", tools=["perl"])
def _complaints(
    entry: Path, builder: Builder, base: Tree, tree: Tree, mail: str, options: list[str]
) -> None:
    repo, command = tree.repo, ["perl", SCRIPT, *options, "-"]
    with repo.locked(builder.progress):
        builder.check_out(_with_rules_of(base, tree))
        status, output = sandbox.attempt(command, cwd=repo.checkout, trust=tree.trust, stdin=mail)
    clean = status == 0 and SUMMARY.match(output)  # Complaints come with status 1.
    if not clean and not (status in (0, 1) and COMPLAINT.search(output)):
        details = Finding(f"it ended with status {status}\n{output.strip()}".strip())
        raise Unavailable("checkpatch.pl failed", [details])
    state.save(entry / "complaints", output)


def needs_sign_off(series: Series, base: str) -> bool:
    """The user signs a series of their own when they send it. A bare diff has no author."""
    headers = (path.read_bytes().partition(b"\n\n")[0] for path in series.patches(base))
    return series.imported and all(re.search(rb"(?m)^From: ", header) for header in headers)


def _has_maintainer(tree: Tree, file: str) -> bool:
    """checkpatch asks without looking. THE REST, which covers every file, does not count."""
    entries = maintainers.kin(tree.repo.read(tree.id, "MAINTAINERS"), file)
    return any("*" not in entry for entry in entries) and file in tree.repo.entries(tree.id, [file])


def _with_rules_of(base: Tree, tree: Tree) -> Tree:
    """Return the tree with the base's RULES. The caller must hold the repository's lock."""
    repo, restored = tree.repo, tree.id
    for file in {*RULES} & {*repo.changed_files(base.id, tree.id)}:
        restored = repo.with_file(restored, file, repo.read(base.id, file))
    return dataclasses.replace(tree, id=restored)


def _finding(file: str, line: str, text: str) -> Finding:
    if file in ("", "-"):
        return Finding(text)
    # This complaint is about a whole file, and its number is that of a line in the mail.
    return Finding(text, file, 0 if NEW_FILE in text else int(line or 0))


CHECK = Checkpatch()
