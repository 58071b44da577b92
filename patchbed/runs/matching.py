"""Finding the same subtest in several runs of a test, although its name may vary.

A selftest may put a pid or a time into a case's name, or word it differently when it fails.
"""

import re
from collections import defaultdict, deque
from collections.abc import Sequence

from patchbed.runs.report import Case

NUMBER = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{6,}\b|\d+", re.IGNORECASE)
START = -1  # in place of the line before the first


def line_up(runs: Sequence[Case | None]) -> list[list[Case | None]]:
    """Return a line for each subtest, with its result in each run, or None where it has none.

    A result joins the line that has its name, or else its name but for the numbers, or else its
    place in the test's output.
    """
    lines: list[dict[int, Case]] = []
    following: dict[int, int] = {}
    for run, test in enumerate(runs):
        if not test:
            continue
        places = _by_name(test.subtests, lines)
        taken, previous = set(places.values()), START
        for index, case in enumerate(test.subtests):
            place = places.get(index)
            if place is None and not test.stable_names:
                place = following.get(previous)
                if place is not None and (place in taken or _both_fail(case, lines[place])):
                    place = None
            if place is None:
                place = len(lines)
                lines.append({})
            lines[place][run] = case
            taken.add(place)
            following.setdefault(previous, place)
            previous = place
    return [[line.get(run) for run in range(len(runs))] for line in lines]


def _by_name(cases: Sequence[Case], lines: Sequence[dict[int, Case]]) -> dict[int, int]:
    """Map the index of each case to that of a line with its name. No line is used twice."""
    places: dict[int, int] = {}
    for key in (str, without_numbers):
        taken, free = set(places.values()), defaultdict[str, deque[int]](deque)
        for place, line in enumerate(lines):
            for name in {key(case.name) for case in line.values()} if place not in taken else ():
                free[name].append(place)
        for index, case in enumerate(cases):
            while index not in places and (candidates := free[key(case.name)]):
                if (place := candidates.popleft()) not in taken:
                    places[index] = place
                    taken.add(place)
    return places


def without_numbers(name: str) -> str:
    return NUMBER.sub("0", name)


def _both_fail(case: Case, line: dict[int, Case]) -> bool:
    """Failures that are worded differently stay apart, or a known one would hide a new one."""
    return case.outcome.bad and all(other.outcome.bad for other in line.values())
