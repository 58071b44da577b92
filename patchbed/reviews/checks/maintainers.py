"""Which complaints of the base's `get_maintainer.pl --self-test` are new."""

import re
from collections.abc import Collection, Iterator

from patchbed import gate, sandbox
from patchbed.reviews import linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.source import search
from patchbed.source.tree import Tree

SCRIPT, FILE = "scripts/get_maintainer.pl", "MAINTAINERS"
OFFLINE = "--self-test=sections,patterns"  # Its other tests try each link.
COMPLAINT = re.compile(rf"^\S*{FILE}:(\d+): (warning: .*)", re.MULTILINE)
# A script that works complains of the second pattern, and only of that.
PROBE = f"\n\nPATCHBED'S PROBE\nS:\tOrphan\nF:\t{FILE}\nF:\tpatchbed/no-such-file\n"


class Maintainers(Check[Patch]):
    name = FILE
    stage = Stage.FILES
    tools = ("perl",)

    def command(self, patch: Patch, result: Result) -> list[str]:
        return [SCRIPT, "--self-test"]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base = plan.submission.base
        if not (FILE in patch.files or _removed(patch)):
            return None
        if "self-test" not in base.repo.read(base.id, SCRIPT) or not patch.read(FILE):
            return None
        return f"it changes {FILE}" if FILE in patch.files else "it removes or renames files"

    def run(self, patch: Patch, context: Context) -> Result:
        base, last = context.submission.base, context.submission.whole.after
        old, new = ({*_entries(tree)} for tree in (patch.before, patch.after))
        removed = _removed(patch)
        concerned = (old ^ new) | {entry for entry in new if _covers(entry, removed)}
        titles = {entry.strip().partition("\n")[0] for entry in concerned} - {""}

        found = titles and _complaints(base, patch.after, titles)
        if not found:
            return linters.outcome([])
        found = linters.not_before(patch, _complaints(base, patch.before, titles), found)
        if found and last.id != patch.after.id:  # An entry often comes apart from its files.
            lasting = {one.text for one in _complaints(base, last, titles)}
            found = [one for one in found if one.text in lasting]
        return linters.outcome(found)


def _removed(patch: Patch) -> list[str]:
    return [one.old_path for one in patch.changes if one.old_path not in ("", one.path)]


def _entries(tree: Tree) -> list[str]:
    return tree.repo.read(tree.id, FILE).split("\n\n")


def _covers(entry: str, files: Collection[str]) -> bool:
    """It errs towards yes. The script's own wildcards also match a slash."""
    patterns = re.findall(r"(?m)^[FX]:\s*([^\s*?[]*)", entry)
    return any(file.startswith(tuple(patterns)) for file in files)


def _only(titles: Collection[str], tree: Tree) -> Iterator[str]:
    """Blank the other entries. The script takes minutes to try every pattern on every file."""
    for entry in _entries(tree):
        title = entry.strip().partition("\n")[0]
        yield entry if title in titles else "\n" * entry.count("\n")


def _complaints(base: Tree, tree: Tree, titles: Collection[str]) -> list[Finding]:
    with gate.scratch() as scratch:
        scratch.write(SCRIPT, base.repo.read(base.id, SCRIPT))
        scratch.write(FILE, (text := "\n\n".join(_only(titles, tree))) + PROBE)
        search.index_in(tree, scratch.root)
        command = ["perl", SCRIPT, OFFLINE]
        status, output = sandbox.attempt(command, cwd=scratch.root, trust=tree.trust)
    rows = dict.fromkeys(COMPLAINT.findall(output))
    found = [Finding(" ".join(words.split()), FILE, int(line)) for line, words in rows]
    planted = [one for one in found if one.line > text.count("\n") + 1]
    if status or [one.line for one in planted] != [(text + PROBE).count("\n")]:
        raise linters.failure("get_maintainer.pl", status, output)
    return [one for one in found if one not in planted]


CHECK = Maintainers()
