"""Reading what test_progs printed for one test."""

import re

from patchbed.runs.report import Case, Outcome

OUTCOMES = {"OK": Outcome.PASSED, "SKIP": Outcome.SKIPPED, "FAIL": Outcome.FAILED}
EXPLANATIONS = {
    Outcome.FAILED: re.compile(r":FAIL\b|^not ok |^libbpf: .*(failed|not found)"),
    Outcome.SKIPPED: re.compile(r"skip", re.IGNORECASE),
}


def read(test: str, output: str, status: int | None) -> Case:
    output = output.partition("\nAll error logs:\n")[0]  # There it repeats itself.
    # Not only at the start of a line: a test may leave its last one unfinished.
    verdicts = re.compile(
        rf"#\d+(?:/\d+)? +({re.escape(test)}(?:/.*)?):(OK|SKIP|FAIL)(?: \(SKIP: .*\))?$\n?",
        re.MULTILINE,
    )
    subtests, own, start = [], None, 0
    for verdict in verdicts.finditer(output):
        outcome, log = OUTCOMES[verdict[2]], output[start : verdict.start()]
        result, start = Case(verdict[1], outcome, reason(outcome, log), log), verdict.end()
        if result.name == test:
            own = result
        else:
            subtests.append(result)

    outcomes = {subtest.outcome for subtest in subtests}
    if not own or status not in (None, 0, int(own.outcome == Outcome.FAILED)):
        why = f"test_progs exited with {status}{'' if own else ' before it gave a result'}"
        log = (own.log if own else "") + output[start:]
        return Case(test, Outcome.FAILED, why, log, tuple(subtests))
    # A test of the runner itself fails a subtest on purpose, and then takes that back.
    if not subtests or (own.outcome != Outcome.FAILED and Outcome.FAILED in outcomes):
        return own
    if own.outcome == Outcome.FAILED and Outcome.FAILED not in outcomes:
        return Case(test, own.outcome, reason(own.outcome, output), output, tuple(subtests))
    # Versions differ in what they call a test that skipped some of its subtests.
    return Case(test, overall(outcomes), log=own.log, subtests=tuple(subtests))


def overall(outcomes: set[Outcome]) -> Outcome:
    """The outcome of a test whose subtests had these."""
    return next(o for o in (Outcome.FAILED, Outcome.PASSED, Outcome.SKIPPED) if o in outcomes)


def reason(outcome: Outcome, log: str) -> str:
    """The line of a log that best says why a test did not pass."""
    if outcome == Outcome.PASSED:
        return ""
    lines = [line.strip() for line in log.splitlines() if line.strip() and ":PASS:" not in line]
    explanations = filter(EXPLANATIONS[outcome].search, lines)
    return next(explanations, lines[-1] if lines else "it does not say why")
