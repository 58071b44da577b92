"""All of a tree's selftests, and the words of each. They are found with no make and no compiler."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import state, steps
from patchbed.source.tree import Tree
from patchbed.suites.selftests import kselftest, needs, treefiles
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.collection import BPF
from patchbed.suites.selftests.scripts import Scripts

ASSIGNMENT = re.compile(r"(?m)^(\w+)[ \t]*[:+?]?=([^#\n]*)")
REFERENCE = re.compile(r"\$[({](\w+)[)}]")
TESTS = "TEST_PROGS", "TEST_GEN_PROGS", "TEST_CUSTOM_PROGS"
HELPERS = "TEST_FILES", "TEST_GEN_FILES", "TEST_PROGS_EXTENDED", "TEST_GEN_PROGS_EXTENDED"
MAIN = re.compile(r"\bmain\s*\(|_MAIN\b")
TERM = re.compile(r"[a-z_][\w-]+")


@dataclass(frozen=True)
class Entry:
    collection: str
    name: str
    files: Sequence[str]  # its own, and then those of the programs that it runs
    terms: str  # each of its identifiers once, as `_in_lower_case_`, between spaces


def of(tree: Tree) -> list[Entry]:
    if not tree.repo.entries(tree.id, [SELFTESTS]):
        return []
    return state.read(_catalog(treefiles.export(tree, [SELFTESTS])) / "tests", list[Entry])


def terms(text: str) -> set[str]:
    """Return the identifiers of a text, so that `hds-thresh` and HDS_THRESH are the same."""
    return {term.replace("-", "_").strip("_") for term in {*TERM.findall(text.lower())}}


@steps.cached("selftest-sources")
def _catalog(entry: Path, root: Path) -> None:
    found = [
        Entry(collection, name, files, " ".join(["", *(f"_{t}_" for t in sorted(terms(code))), ""]))
        for collection, name, files, code in _tests(root)
    ]
    state.save(entry / "tests", found)


def _tests(root: Path) -> Iterator[tuple[str, str, Sequence[str], str]]:
    scripts, by_folder = Scripts(root), defaultdict(list)
    for file in sorted(scripts.files):
        by_folder[file.rpartition("/")[0]].append(file)
    for folder, files in by_folder.items():
        collection, makefile = os.path.relpath(folder, SELFTESTS), f"{folder}/Makefile"
        if collection == BPF:
            sources = needs.of(root)
            for test, file in sources.tests.items():
                yield BPF, test, [f"{folder}/prog_tests/{file}.c"], sources.code(test)
        elif collection.startswith((".", f"{BPF}/")) or "lib.mk" not in scripts.text(makefile):
            continue
        elif driven := kselftest.DRIVEN.get(collection):
            for test, file in driven.cases(scripts, collection).items():
                yield collection, test, [file], scripts.text(file)
        else:
            for test, file in _listed(scripts, scripts.text(makefile), files):
                programs = scripts.programs(file)
                yield collection, test, programs, "\n".join(map(scripts.code, programs))


def _listed(scripts: Scripts, makefile: str, files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the file of each test. If make computes the list, any program may be."""
    values = defaultdict[str, str](str)
    for name, value in ASSIGNMENT.findall(makefile.replace("\\\n", " ")):
        values[name] += " " + REFERENCE.sub(lambda one: values.get(one[1], one[0]), value)
    tests, helpers = (" ".join(values[name] for name in names) for names in (TESTS, HELPERS))
    is_computed = "$" in tests or not tests.strip()
    for file in files:
        name = Path(file).name.removesuffix(".c")
        if name in tests.split():
            yield name, file
        elif is_computed and name not in helpers.split():
            is_program = file.endswith(".c") and MAIN.search(scripts.code(file))
            if is_program or file.endswith((".sh", ".py")):
                yield name, file
