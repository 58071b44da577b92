"""The existing KUnit suites that run a series' code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from patchbed import state, steps
from patchbed.kconfig.conditionals import without_comments
from patchbed.reviews.patches import NOT_THE_KERNEL
from patchbed.reviews.testing import hardware, reach
from patchbed.reviews.testing.reach import Reach
from patchbed.reviews.testing.touched import KUNIT_SUITE, Touched, read, words
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed

MOST_SUITES = 5  # files, for one patch
MOST_USERS = 2  # of those that only call a file's functions, from afar
TEST_FILES = "**/*test*.[ch]", "**/*kunit*.[ch]", "**/test*/**/*.[ch]"
INCLUDE = re.compile(r'(?m)^#\s*include\s*[<"]([^">]+)')
CALL = re.compile(r"(\w+)\(")
OWN = 2  # the least score of a suite that was written for a file


@dataclass(frozen=True)
class _Suite:
    includes: frozenset[str]  # the last part of each name
    calls: frozenset[str]


def find(touched: Touched) -> list[str]:
    """Return their files, the nearest first."""
    changes = [one for one in reach.of(touched) if not hardware.is_for_no_guest(one.file)]
    if not changes:
        return []
    entry = _catalog(touched.base.id, Unkeyed(touched.base))
    suites, scores = state.read(entry / "suites", dict[str, _Suite]), dict[str, float]()
    best = []
    for change in changes:
        own = _scores(touched.final, change, suites)
        ranked = sorted(filter(own.__getitem__, own), key=lambda file: (-own[file], len(file)))
        best += ranked[:1]
        written_for_it = [file for file in ranked if own[file] >= OWN]
        for file in written_for_it or ranked[:MOST_USERS]:
            scores[file] = max(own[file], scores.get(file, 0))
    return touched.affordable(sorted(scores, key=lambda file: -scores[file]), best, MOST_SUITES)


def _scores(tree: Tree, change: Reach, suites: Mapping[str, _Suite]) -> dict[str, float]:
    path, included = PurePosixPath(change.file), INCLUDE.findall(read(tree, change.file))
    public, inner = change.names(), change.names(in_file=True)
    offered = {one.name for one in change.offered if not one.is_static}

    def score(file: str, suite: _Suite) -> float:
        home = PurePosixPath(file).parent
        is_beside = path.parent in (home, home.parent if "test" in home.name else None)
        is_joined = (path.suffix == ".c" and is_beside and path.name in suite.includes) or any(
            f"{path.parent}/{name}" == file for name in included
        )
        names = inner if is_joined else public
        nearness = max((names[name] for name in suite.calls & names.keys()), default=0)
        ours, theirs = words(change.file), words(file)
        is_named = bool(ours and theirs) and (ours <= theirs or theirs <= ours)
        is_used = nearness or (ours == theirs and path.name in suite.includes)
        if is_joined or (is_named and (is_beside or is_used)):
            return OWN + nearness + (ours == theirs)
        if is_beside:
            return nearness + 0.5 if nearness or suite.calls & offered else 0
        # Another driver's suite would bring all of that driver into the kernel.
        is_foreign = file.startswith((*hardware.DRIVERS, "arch/"))
        return 0 if is_foreign and path.parts[:2] != home.parts[:2] else nearness

    return {file: score(file, suite) for file, suite in suites.items()}


@steps.cached("checks")
def _catalog(entry: Path, tree_id: str, tree: Unkeyed[Tree]) -> None:
    """None of the tree's code runs, so one entry serves whoever asks."""
    repo = tree.value.repo
    files = repo.files_with(tree_id, KUNIT_SUITE.pattern, *TEST_FILES)
    files = [file for file in files if not file.startswith(NOT_THE_KERNEL)]
    ids = repo.entries(tree_id, files) if files else {}
    sources = map(without_comments, repo.blobs(one.split()[1] for one in ids.values()))
    suites = {
        file: _Suite(
            frozenset(name.rpartition("/")[2] for name in INCLUDE.findall(source)),
            frozenset(CALL.findall(source)),
        )
        for file, source in zip(ids, sources, strict=True)
        if not hardware.is_for_no_guest(file)
    }
    state.save(entry / "suites", suites)
