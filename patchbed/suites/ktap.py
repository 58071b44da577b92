"""Reading KTAP with the parser of the kernel's own tree."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from patchbed import sandbox
from patchbed.build.kernel import Build
from patchbed.errors import BadInput
from patchbed.run.report import Outcome
from patchbed.suites.selftests import treefiles

KUNIT = "tools/testing/kunit"
OUTCOMES = {"PASS": Outcome.PASSED, "SKIP": Outcome.SKIPPED, "FAIL": Outcome.FAILED}


@dataclass(frozen=True)
class Result:
    path: tuple[str, ...]  # The names of the groups that it lies in, and then its own.
    outcome: Outcome | None  # None if the log lacks a result that its plan announced.


def parse(kernel: Build, log: str) -> list[Result]:
    """The innermost results. The parser prints a summary too, and exits 1 if a test failed."""
    command = "python3 -B kunit.py parse --json=/dev/fd/3 3>&1 >/dev/null | cat"
    report = sandbox.run_script(
        ["sh", "-c", command],
        cwd=treefiles.export(kernel.require_tree(), [KUNIT]) / KUNIT,
        confined=kernel.confined,
        stdin=log.encode(),
    )
    if not report:
        raise BadInput(f"the tree's {KUNIT}/kunit.py cannot read what its tests print")
    return list(_flattened(json.loads(report)))


def _flattened(group: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[Result]:
    for case in group["test_cases"]:
        yield Result((*above, case["name"].strip()), OUTCOMES.get(case["status"]))
    for inner in group["sub_groups"]:
        yield from _flattened(inner, (*above, inner["name"]))
