"""Imports point one way, as docs/architecture.md has it."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "patchbed"
STAGES = ["tree", "kernel", "vm", "testing", "selftests", "review", "tasks"]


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
