"""Running a tool that reads one file at a time, before a patch and after it."""

import re
from collections.abc import Sequence
from pathlib import Path

from patchbed import gate, sandbox
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

COMPLAINT = re.compile(r"^(?:(?:Warning|Error): )?(\S+?):(\d+)(?::\d+)?:? (.+)", re.MULTILINE)


def new_complaints(
    name: str, command: Sequence[str], patch: Patch, files: Sequence[str], read: Sequence[Path] = ()
) -> list[Finding]:
    """Return what the tool says of some files, and did not say before the patch."""

    def complaints(tree: Tree, wanted: Sequence[str]) -> list[Finding]:
        entries = tree.repo.entries(tree.id, wanted) if wanted else {}
        if not (present := [file for file, entry in entries.items() if entry.startswith("100")]):
            return []
        with gate.scratch() as scratch:
            tree.repo.extract(tree.id, present, scratch.root)
            status, output = sandbox.attempt(
                [*command, *present], cwd=scratch.root, trust=patch.after.trust, read=read
            )
        rows = COMPLAINT.findall(output)
        found = [Finding(text, file, int(line)) for file, line, text in rows if file in present]
        if status and not (found and 0 < status < 128):
            details = Finding(f"it ended with status {status}\n{output}".strip())
            raise Unavailable(f"{name} failed", [details])
        return found

    old = [change.old_path for change in patch.changes if change.path in files and change.old_path]
    return diagnostics.not_among(complaints(patch.before, old), complaints(patch.after, files))
