"""Imports point one way, as docs/architecture.md has it."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "patchbed"
STAGES = ["source", "kconfig", "kbuild", "guest", "runs", "suites", "reviews", "workflows", "tasks"]


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "patchbed":
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_no_part_imports_one_that_imports_it():
    needs = defaultdict(set)
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        needs[part] |= set(imported(file)) - {part}

    order = graphlib.TopologicalSorter(needs).static_order()

    assert [part for part in order if part in STAGES] == STAGES


def test_only_the_source_package_runs_git():
    speaks_git = re.compile(r'\.git\(|(?<!return )\["git",|origin\.ask\(')
    files = [file for file in PACKAGE.rglob("*.py") if speaks_git.search(file.read_text())]

    assert {file.relative_to(PACKAGE).parts[0] for file in files} == {"source"}
