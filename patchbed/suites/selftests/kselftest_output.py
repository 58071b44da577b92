"""Judging a kselftest by what it printed as well as by its exit status."""

import re
from collections.abc import Iterator
from dataclasses import replace

from patchbed.runs.report import Case, Outcome
from patchbed.suites import ktap
from patchbed.suites.selftests import packages, transcript
from patchbed.suites.selftests.collection import timed_out

RUNNER = "run_kselftest.sh"
UPSTREAM = f"{RUNNER} would pass it, because it exits with 0"
NO_CASE = "its plan has no case"

# What kselftest/runner.sh prints around a test's own lines, each of which it begins with "# ".
HEADER = re.compile(r"^# selftests: .*\n", re.MULTILINE)
RESULT = re.compile(r"^(not ok|ok) \d+ selftests: [^#\n]*(?:# *(.*))?$", re.MULTILINE)
EMPTY_PLAN = re.compile(r"^[# \t]*+1\.\.0\b", re.MULTILINE)


def of_runner(test: str, printed: str, timeout: int) -> Case:
    """Read what run_kselftest.sh printed for one test."""
    *_, result = None, *RESULT.finditer(printed)
    own_lines = HEADER.split(printed[: result.start()] if result else printed, maxsplit=1)[-1]
    log = re.sub(r"(?m)^# ?", "", own_lines)
    if not result:
        return Case(test, Outcome.FAILED, f"{RUNNER} gave no result for it", log)
    directive = result[2] or ""
    if directive.startswith("TIMEOUT"):
        return timed_out(test, timeout, log)
    if result[1] == "not ok":
        return of_program(test, Outcome.FAILED, log)
    return of_program(test, Outcome.SKIPPED if directive else Outcome.PASSED, log)


def of_program(test: str, by_status: Outcome, log: str) -> Case:
    """Return the worse of what a program's exit status and its output say."""
    output = replace(ktap.read(log), outcome=by_status)
    subtests = tuple(_subtests(test, output))
    outcomes = {subtest.outcome for subtest in subtests}
    by_output = transcript.overall(outcomes) if outcomes else None
    if problem := _problem(output):
        outcome, reason = Outcome.FAILED, problem
    elif by_output and (by_output.bad or by_status in (Outcome.PASSED, by_output)):
        outcome, reason = by_output, ""
    elif by_status is Outcome.PASSED and EMPTY_PLAN.search(log):
        outcome, reason = Outcome.SKIPPED, NO_CASE
    else:
        outcome, reason = by_status, transcript.reason(by_status, log)
    case = Case(test, outcome, reason, log, subtests)
    if by_status is Outcome.PASSED and outcome is not Outcome.PASSED:
        case = _unlike_upstream(case, outcome)
    return packages.with_missing_program(case)


def _subtests(test: str, output: ktap.Test) -> Iterator[Case]:
    """Yield the innermost results, and each outer one that those do not explain."""
    for path, one in output.walk():
        name, log = "/".join([test, *path]), one.log + one.log_after
        if problem := _problem(one):
            yield Case(name, Outcome.FAILED, problem, log)
        elif not one.outcome or _explained(one):
            continue
        elif one.outcome is not Outcome.PASSED:
            yield Case(name, one.outcome, one.line, log)
        elif one.has_header and EMPTY_PLAN.search(one.log):
            yield Case(name, Outcome.SKIPPED, NO_CASE, log)
        else:
            yield Case(name)


def _unlike_upstream(case: Case, outcome: Outcome) -> Case:
    """Add to each reason for this outcome that the tree's own runner would not give it."""
    subtests = tuple(_unlike_upstream(subtest, outcome) for subtest in case.subtests)
    reason = f"{case.reason} ({UPSTREAM})" if case.reason and case.outcome is outcome else None
    return replace(case, reason=reason or case.reason, subtests=subtests)


def _problem(test: ktap.Test) -> str | None:
    """A test that skips may stop short of its plan, as ksft_exit_skip() does."""
    return test.problems[0] if test.problems and test.outcome is not Outcome.SKIPPED else None


def _explained(test: ktap.Test) -> bool:
    """Whether the results below a test say all that its own result does."""
    below = {one.outcome for _, one in test.walk() if one.outcome}
    return bool(below) if test.outcome is Outcome.PASSED else test.outcome in below
