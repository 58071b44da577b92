"""Finding the patch with which a failure of the whole series begins."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding, Result
from patchbed.runs.comparison import Row
from patchbed.runs.report import Case

PLACE = re.compile(r"([\w./+-]+\.[chS]):(\d+)")


def first_patches(
    patches: Sequence[Patch], rows: Sequence[Row], failing_on: Callable[[Patch], Iterable[Row]]
) -> dict[Patch, list[Row]]:
    """Return the rows that begin with each patch, given those that fail after the last one."""

    @functools.cache
    def failures(index: int) -> dict[str, Row]:
        found = rows if index == len(patches) - 1 else failing_on(patches[index])
        return {row.name: row for row in found}

    def first_with(name: str) -> int:
        earlier = range(len(patches) - 1)
        return bisect.bisect_left(earlier, True, key=lambda index: name in failures(index))

    begun = defaultdict(list)
    for row in rows:
        first = first_with(row.name)
        begun[patches[first]].append(failures(first)[row.name])
    return begun


def pointing_to(patches: Iterable[Patch]) -> Result:
    """Return the series' own result for a failure whose findings are on some patches."""
    labels = " and ".join(patch.label for patch in sorted(patches, key=lambda one: one.number))
    return replace(Result.failed(f"it fails from patch {labels} on"), blocked_by=labels)


def finding(case: Case, patch: Patch | None, text: str = "") -> Finding:
    """Put a case's trouble at the first place in its evidence that is in one of a patch's files."""
    text = f"{text or f'{case.name}: {case.reason}'}\n{case.trouble}".strip()
    for path, line in PLACE.findall(f"{case.trouble}\n{case.reason}"):
        for file in patch.files if patch else ():
            if f"/{path}".endswith(f"/{file}"):
                return Finding(text, file, int(line))
    return Finding(text)
