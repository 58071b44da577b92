"""Whether a new selftest is in its collection's Makefile and .gitignore."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from patchbed.source.tree import Tree
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.workflows.review.model import Check, Finding, Status
from patchbed.workflows.review.step import Step

NAME = "selftest listed"
MAIN = re.compile(r"\bmain\s*\(|\bTEST_HARNESS_MAIN\b")


def check(step: Step, *, final: Tree) -> list[Check]:
    """By the `final` tree, since a later patch may list it. Only files beside a Makefile count."""
    repo = final.repo
    changed = repo.changed_files(step.before.id, step.after.id, deleted=False)
    names = [
        n for n in changed if n.startswith(f"{SELFTESTS}/") and n.endswith((".c", ".sh", ".py"))
    ]
    if not names:
        return []
    new = repo.entries(final.id, names).keys() - repo.entries(step.before.id, names).keys()
    paths = [PurePosixPath(name) for name in sorted(new)]
    if not (
        tests := [path for path in paths if repo.entries(final.id, [f"{path.parent}/Makefile"])]
    ):
        return []
    if findings := tuple(finding for path in tests for finding in _omissions(path, final)):
        return [Check(NAME, Status.WARNED, "a new file is not listed", findings)]
    return [Check(NAME, Status.PASSED, "its new files are listed")]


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
