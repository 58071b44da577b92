"""Finding the patch with which a failure of the whole series begins."""

import bisect
import contextlib
import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from patchbed.kbuild.make import BuildFailed
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding, Result
from patchbed.reviews.testing import backtrace
from patchbed.reviews.testing.equipping import NOTHING, Equipment
from patchbed.runs import comparison
from patchbed.runs.comparison import Comparison, Row
from patchbed.runs.matching import without_numbers
from patchbed.runs.report import Case
from patchbed.runs.tally import BY_CHANCE, MOST_RUNS

PLACE = re.compile(r"([\w./+-]+\.[chS]):(\d+)")
LOG_LINES = 12  # the last of a test that failed


def first_patches(
    context: Context,
    label: str,
    compared: Comparison,
    rows: Sequence[Row],
    equipment: Equipment = NOTHING,
) -> dict[Patch, list[Row]]:
    """Return the rows that begin with each patch. They fail in the suite with this label."""
    patches, wanted = context.building(), {row.test for row in rows}
    every = dict.fromkeys(test.name for test in (*compared.after.tests, *compared.before.tests))
    only = [test for test in every if test in wanted or not wanted <= {*every}]
    names = {row.name for row in rows}

    @functools.cache
    def failures(patch: Patch, run: int) -> list[Row]:
        context.progress.say(f"running what failed on patch {patch.label}")
        runner = context.runner().labelled(label + f"-patch-{patch.number}-{run + 1}")
        with contextlib.suppress(BuildFailed):
            kernel = equipment.fitted(context, context.kernel(patch))
            report = equipment.for_guests(runner).run(context.suite(label), kernel, only=only)
            found = comparison.compare([compared.before], [report]).rows
            return [row for row in found if row.blames_series]
        return []

    def sightings(row: Row, patch: Patch, runs: int) -> Iterator[Row | None]:
        """A case may have a pid in its name."""
        for run in range(runs):
            alike = (
                one
                for one in failures(patch, run)
                if one.name == row.name
                or (
                    one.name not in names and without_numbers(one.name) == without_numbers(row.name)
                )
            )
            yield min(alike, key=lambda one: one.name != row.name, default=None)

    def seen_on(row: Row, patch: Patch) -> Row | None:
        """A steady failure must come twice. A rare one gets runs enough to come at all."""
        if row.bad_runs == row.runs:
            return next(sightings(row, patch, 1)) if all(sightings(row, patch, 2)) else None
        runs = math.ceil(math.log(BY_CHANCE, 1 - row.bad_runs / row.runs))
        return next(filter(None, sightings(row, patch, min(runs, MOST_RUNS))), None)

    def beginning(row: Row) -> tuple[Patch, Row]:
        *earlier, last = patches
        index = bisect.bisect_left(earlier, True, key=lambda patch: bool(seen_on(row, patch)))
        if index < len(earlier) and (first := seen_on(row, earlier[index])):
            return earlier[index], replace(first, counts=row.counts)
        return last, row

    begun = defaultdict(list)
    for patch, row in map(beginning, rows):
        begun[patch].append(row)
    return begun


def pointing_to(patches: Iterable[Patch]) -> Result:
    """Return the series' own result for a failure whose findings are on some patches."""
    labels = " and ".join(patch.label for patch in sorted(patches, key=lambda one: one.number))
    return replace(Result.failed(f"it fails from patch {labels} on"), blocked_by=labels)


def finding(case: Case, patch: Patch | None, text: str = "") -> Finding:
    """Put a case's trouble at the first place in its evidence that is in one of a patch's files."""
    heading = text or f"{case.name}: {case.reason}"
    text = f"{heading}\n{case.trouble}".strip()
    said = backtrace.trimmed(case.trouble) or "\n".join(case.log.strip().splitlines()[-LOG_LINES:])
    detail = f"{heading}\n{said}" if said else ""
    for path, line in PLACE.findall(f"{case.trouble}\n{case.reason}"):
        for file in patch.files if patch else ():
            if f"/{path}".endswith(f"/{file}"):
                return Finding(text, file, int(line), detail)
    return Finding(text, detail=detail)
