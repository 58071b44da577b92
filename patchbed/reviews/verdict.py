"""From a plan and its results to the verdict. It is green only for what the results show."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from patchbed.reviews.check import READ
from patchbed.reviews.plan import Plan, Reading, Task
from patchbed.reviews.results import SERIES, Finding, Result, Status, counted, worst

WORDS = {Status.FAILED: "failed", Status.NOT_RUN: "incomplete", Status.WARNED: "warned"}


@dataclass(frozen=True)
class Verdict:
    word: str  # failed, incomplete, warned or passed
    results: Sequence[Result]  # with one that is "not run" for all that the plan lacks
    code_was_run: bool  # A passing test has run each patch that changes code.
    tested: bool  # A Tested-by would be true.

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self.results)


def of(plan: Plan, results: Sequence[Result], *, cut_short: str = "") -> Verdict:
    """`cut_short` says why the review ended before its last task, if it did."""
    answered = {(result.check, result.patch) for result in results}
    silent = Result.not_run("the check gave no result")
    results = [
        *results,
        *(
            unfinished(task, cut_short)
            if cut_short
            else replace(silent, check=task.check, patch=task.patch)
            for task in plan.tasks
            if (task.check, task.patch) not in answered
        ),
    ]
    results += _unread(plan, results)

    ran = {result.patch for result in results if result.ran_code}
    own_passed = any(test.after == "passed" for result in results for test in result.tests)
    code_was_run = bool(ran or own_passed) and ran.issuperset(plan.changing_code)
    tested = code_was_run and all(result.ok for result in results) and not plan.skipped
    return Verdict(WORDS.get(worst(results).status, "passed"), results, code_was_run, tested)


def unfinished(task: Task, why: str) -> Result:
    """Return the result of a task that had not ended when the review was cut short."""
    return replace(Result.not_run(why, at_fault=None), check=task.check, patch=task.patch)


def _unread(plan: Plan, results: Sequence[Result]) -> Iterator[Result]:
    """Yield a result for each patch that has files which no tool read."""
    read = {(result.patch, file) for result in results for file in result.read}
    lacking = {(result.patch, result.check) for result in results if not result.ok}

    def is_accounted_for(one: Reading) -> bool:
        """If its reader failed or was not run, that result says so already."""
        return any(
            (patch, one.file) in read or any((patch, name) in lacking for name in one.readers)
            for patch in (one.patch, SERIES)
        )

    missed = itertools.filterfalse(is_accounted_for, plan.readings)
    for patch, readings in itertools.groupby(missed, key=lambda one: one.patch):
        findings = [Finding(f"no check has read this {one.kind}", one.file) for one in readings]
        reason = f"a syntax error in {counted(len(findings), 'file')} would go unnoticed"
        yield replace(Result.not_run(reason, findings), check=READ, patch=patch)
