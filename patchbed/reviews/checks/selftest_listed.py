"""Whether a new selftest is in its collection's Makefile and .gitignore."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch, Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.source.tree import Tree
from patchbed.suites.selftests.builder import SELFTESTS

MAIN = re.compile(r"\bmain\s*\(|\bTEST_HARNESS_MAIN\b")


class SelftestListed(Check[Patch]):
    name = "selftest listed"
    rank = 9

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return (
            "it adds a file beside a selftests Makefile" if _new(patch, plan.submission) else None
        )

    def run(self, patch: Patch, context: Context) -> Result:
        """Judge by the last tree, since a later patch may list the file."""
        tests, final = _new(patch, context.submission), context.submission.whole.after
        if findings := [finding for path in tests for finding in _omissions(path, final)]:
            return Result.warned("a new file is not listed", findings)
        return Result.passed("its new files are listed")


def _new(patch: Patch, submission: Submission) -> list[PurePosixPath]:
    final = submission.whole.after
    added = (change.path for change in patch.changes if change.path != change.old_path)
    paths = (PurePosixPath(name) for name in added if name.startswith(f"{SELFTESTS}/"))
    return [
        path
        for path in paths
        if path.suffix in (".c", ".sh", ".py")
        and len(final.repo.entries(final.id, [str(path), f"{path.parent}/Makefile"])) == 2
    ]


def _omissions(path: PurePosixPath, tree: Tree) -> Iterator[Finding]:
    def read(name: str) -> str:
        return re.sub(r"(?m)^\s*#.*", "", tree.repo.read(tree.id, str(path.parent / name)))

    words = re.findall(r"[\w.*+-]+", read("Makefile"))
    names = (path.name, path.stem, f"{path.stem}.o") if path.suffix == ".c" else (path.name,)
    if not any(fnmatchcase(name, word) for word in words if word != "*" for name in names):
        yield Finding("the Makefile beside it does not name it, so nothing installs it", str(path))
    ignored = (line.strip().lstrip("/") for line in read(".gitignore").splitlines())
    program = path.suffix == ".c" and MAIN.search(read(path.name))
    if program and not any(fnmatchcase(path.stem, pattern) for pattern in ignored):
        yield Finding(f"the .gitignore beside it does not name {path.stem}", str(path))


CHECK = SelftestListed()
