"""Running a tool on some files before a patch and after it, and finding what the patch brings."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import gate, sandbox
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.source.tree import Tree

COMPLAINT = re.compile(r"^(?:(?:Warning|Error): )?(\S+?):(\d+)(?::\d+)?:? (.+)", re.MULTILINE)


@dataclass(frozen=True)
class Remarks:
    """What a tool says of some files."""

    errors: tuple[Finding, ...] = ()  # It cannot parse these.
    complaints: tuple[Finding, ...] = ()


Reader = Callable[[Tree, list[str]], Remarks]


def judge(name: str, read: Reader, patch: Patch, files: Sequence[str], context: Context) -> Result:
    """Fail a patch for a new syntax error, and warn of new complaints. `name` is the check's."""
    now = _remarks(read, patch.after, files)
    old = Remarks() if now == Remarks() else _remarks(read, patch.before, old_names(patch, files))
    unparsed = {one.file for one in old.errors}
    were_broken = {file for file in files if unparsed.intersection(old_names(patch, [file]))}

    if errors := [one for one in now.errors if one.file not in were_broken]:
        return Result.failed(counted(len(errors), "syntax error"), errors)
    if errors := [one for one in now.errors if one.file in patch.files]:
        context.require_no_failure(name)
        reason = "a file has a syntax error, and had one before the patch"
        return Result.not_run(reason, errors, at_fault=Culprit.BASE)
    # A syntax error hid a file's old complaints.
    new = not_before(patch, old.complaints, now.complaints)
    new = [one for one in new if one.file not in were_broken or (one.file, one.line) in patch.added]
    return outcome(new).having_read(files)


def outcome(new: Sequence[Finding], note: str = "") -> Result:
    """Warn of new complaints, if there are any. `note` ends the reason."""
    if new:
        return Result.warned(f"{counted(len(new), 'new complaint')}{note}", new)
    return Result.passed(f"no new complaint{note}")


def _remarks(read: Reader, tree: Tree, files: Sequence[str]) -> Remarks:
    return read(tree, present) if (present := regular(tree, files)) else Remarks()


def regular(tree: Tree, files: Sequence[str]) -> list[str]:
    """Return those of the names that are files in a tree, and not links."""
    entries = tree.repo.entries(tree.id, files) if files else {}
    return [file for file, entry in entries.items() if entry.startswith("100")]


def old_names(patch: Patch, files: Sequence[str]) -> list[str]:
    """Return the names that some files had before a patch. A new file had none."""
    renamed = {change.path: change.old_path for change in patch.changes}
    return [old for file in files if (old := renamed.get(file, file))]


@contextmanager
def extracted(tree: Tree, files: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder that has some of a tree's files."""
    with gate.scratch() as scratch:
        tree.repo.extract(tree.id, files, scratch.root)
        yield scratch.root


def not_before(patch: Patch, old: Sequence[Finding], now: Sequence[Finding]) -> list[Finding]:
    """Return the findings that a patch brings.

    Only the first line of a text counts, without its numbers, which may be those of lines. Of
    several findings that say the same, the old ones are those on the lines that had them before.
    """
    changes = {change.old_path: change for change in patch.changes if change.path}

    def gist(found: Finding) -> Finding:
        return replace(found, text=re.sub(r"\b\d+\b", "", found.text.partition("\n")[0]))

    def moved(found: Finding) -> Finding:
        change = changes.get(found.file) if found.file else None
        return replace(found, file=change.path, line=change.moved(found.line)) if change else found

    whole = {gist(found): found for found in now}
    before, after = Counter(moved(gist(found)) for found in old), Counter(map(gist, now))
    gone, come = (before - after).elements(), (after - before).elements()
    return [whole[found] for found in dict.fromkeys(diagnostics.not_among([*gone], [*come]))]


def new_complaints(
    name: str,
    command: Sequence[str],
    patch: Patch,
    files: Sequence[str],
    read: Sequence[Path] = (),
    *,
    emptied: Sequence[str] = (),
) -> list[Finding]:
    """Return what a tool that prints FILE:LINE: TEXT says of some files, and did not say before.

    `emptied` names other files before the patch, from which it may have moved code.
    """

    def complaints(tree: Tree, wanted: Sequence[str]) -> list[Finding]:
        if not (present := regular(tree, wanted)):
            return []
        with extracted(tree, present) as folder:
            status, output = sandbox.attempt(
                [*command, *present], cwd=folder, trust=patch.after.trust, read=read
            )
        rows = COMPLAINT.findall(output)
        found = [Finding(text, file, int(line)) for file, line, text in rows if file in present]
        if status and not (found and 0 < status < 128):
            raise failure(name, status, output)
        return found

    if not (now := complaints(patch.after, files)):
        return []
    return not_before(patch, complaints(patch.before, [*old_names(patch, files), *emptied]), now)


def failure(tool: str, status: int, output: str) -> Unavailable:
    """Return the exception for a tool that gave no answer."""
    last = "\n".join(output.strip().splitlines()[-8:])
    details = Finding(f"it ended with status {status}\n{last}".strip())
    return Unavailable(f"{tool} failed", [details])
