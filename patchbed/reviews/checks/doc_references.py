"""Whether a patch refers to a document that is not there, or removes one that is referred to."""

import fnmatch
import re
from collections.abc import Iterator

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.files import toolbox
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source import search
from patchbed.source.search import Line
from patchbed.source.tree import Tree

TOP = "Documentation/"
# Not a part of a URL or of a longer path, nor a name that has a placeholder or goes on below.
REFERENCE = re.compile(rf"(?<![\w/.-]){TOP}[\w.,/*?+-]*+(?<![_-])(?![{{<$%[])")
# Programs compute their paths. MAINTAINERS has a check of its own, and tools/ a Documentation/.
EXEMPT = re.compile(r"MAINTAINERS|tools/.*|(.*/)?(Makefile.*|\.[^/]*)|.*\.(sh|py|pl)")
BUILT = f"{TOP}output"


class DocReferences(Check[Patch]):
    name = "doc references"
    stage = Stage.FILES

    def command(self, patch: Patch, result: Result) -> list[str]:
        return ["make", "refcheckdocs"]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        if not (_removed(patch) or any(_added(patch))):
            return None
        has_manual = toolbox.has(plan.submission.base, f"{TOP}conf.py")
        return "it removes documents, or refers to some" if has_manual else None

    def run(self, patch: Patch, context: Context) -> Result:
        """A later patch may bring the document or change the reference, so the last tree counts."""
        submission, removed = context.submission, _removed(patch)
        named = [*_added(patch)]
        for line in search.containing(patch.after, removed, "**"):
            named += [(line, name) for name in _references(line) if name in removed]
        present = _documents(patch.after) | _documents(submission.whole.after)
        old = _dangling_before(patch)
        findings = [
            Finding(f"it references a file that doesn't exist: {name}", line.file, line.number)
            for line, name in dict.fromkeys(named)
            if name not in old
            and not _exists(name, present)
            and submission.follow(patch, line.file, line.number)
        ]
        if findings:
            return Result.warned(counted(len(findings), "broken reference"), findings)
        return Result.passed("it breaks no reference")


def _references(line: Line) -> list[str]:
    names = (name.rstrip(".,?/") for name in REFERENCE.findall(line.text))
    return [] if EXEMPT.fullmatch(line.file) else [n for n in names if not n.startswith(BUILT)]


def _removed(patch: Patch) -> list[str]:
    gone = (one.old_path for one in patch.changes if one.old_path != one.path)
    return [name for name in gone if name.startswith(TOP)]


def _added(patch: Patch) -> Iterator[tuple[Line, str]]:
    if re.search(rf"(?m)^\+(?!\+\+ ).*{TOP}", patch.diff):
        for change in (one for one in patch.changes if one.added):
            texts = patch.read(change.path).split("\n")
            lines = (Line(change.path, number, texts[number - 1]) for number in change.added)
            yield from ((line, name) for line in lines for name in _references(line))


def _dangling_before(patch: Patch) -> set[str]:
    """Return the broken references on the lines that a patch rewrites or moves."""
    texts = re.findall(rf"(?m)^-(?!-- )(.*{TOP}.*)", patch.diff)
    names = {name for text in texts for name in _references(Line("diff", 0, text))}
    present = _documents(patch.before) if names else set()
    return {name for name in names if not _exists(name, present)}


def _documents(tree: Tree) -> set[str]:
    return {*search.blobs(tree, TOP)}


def _exists(name: str, files: set[str]) -> bool:
    return name in files or bool(fnmatch.filter(files, name) or fnmatch.filter(files, f"{name}/*"))


CHECK = DocReferences()
