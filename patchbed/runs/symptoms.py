"""The ways in which one run of a case can go wrong. A comparison counts each of them apart.

So a failure or a warning that the base has cannot hide another that only the series has.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from patchbed.guest.report_forms import MAY_BE_CHANCE, OF_A_SLOW_HOST
from patchbed.runs.changed_code import ChangedCode
from patchbed.runs.report import Case, Outcome

# In the reason for a hang.
TIMED_OUT = re.compile(r"did not (end|finish booting) within|printed nothing for")


@dataclass(frozen=True)
class Symptom:
    name: str  # for a report of the kernel, its signature
    is_report: bool = False
    nth: int = 1  # Reports with one signature may come from several lines of a function.
    line: int | None = None  # of such a report, as the base's source numbers it


NO_PASS, UNBUILT, FAILURE = Symptom("no pass"), Symptom("unbuilt"), Symptom("failure")
HANG, CRASH = Symptom("hang"), Symptom("crash")


def of(
    case: Case | None, old_line: Callable[[str, int], int | None] = lambda _, line: line
) -> set[Symptom]:
    """Return the symptoms of a result, or of a missing one. A worse one includes the milder."""
    if not case:
        return {NO_PASS}
    outcome = case.outcome
    explained = any(one.outcome.bad for one in case.subtests) and (
        outcome.trouble or not case.reason
    )
    passed = outcome in (Outcome.PASSED, Outcome.KERNEL_REPORT) and not case.failed_itself
    present = {
        NO_PASS: not passed,
        UNBUILT: outcome is Outcome.UNBUILT,
        FAILURE: outcome.lost or (case.failed_itself and not explained),
        HANG: outcome.lost,
        CRASH: outcome is Outcome.CRASHED,
    }
    found = {symptom for symptom, has in present.items() if has}
    sites = Counter(site.signature for site in case.sites)
    unsigned = [case.reason] if outcome is Outcome.KERNEL_REPORT else []
    for signature in case.signatures or unsigned:
        found |= {Symptom(signature, True, n + 1) for n in range(sites[signature] or 1)}
    for site in case.sites:
        if line := old_line(site.file, site.line):
            found.add(Symptom(site.signature, True, line=line))
    return found


def rules_out_chance(
    symptom: Symptom, cases: Sequence[Case], known: Collection[Symptom], code: ChangedCode | None
) -> bool:
    """Tell whether a symptom that the base never showed blames the series, however rare it is.

    `cases` are the runs that had it, and `known` are the symptoms of all the base's other cases.
    """
    if symptom == HANG:
        lost_guests = sum(bool(case.trouble) for case in cases)
        return lost_guests > 1 or not all(TIMED_OUT.search(case.reason) for case in cases)
    if not symptom.is_report or symptom in known:
        return symptom == CRASH
    if len(cases) > 1:
        return True
    if not code:
        return not OF_A_SLOW_HOST.match(symptom.name)
    return not MAY_BE_CHANCE.match(symptom.name) or code.is_named_in(cases[0].trouble)
