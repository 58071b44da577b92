"""From the console of a boot that ran KUnit to a case for each of its suites."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from patchbed.build.kernel import Build
from patchbed.guest import kernel_log
from patchbed.run import evidence
from patchbed.run.report import Case, Outcome
from patchbed.suites import ktap
from patchbed.suites.selftests.transcript import overall

START = re.compile(r"K?TAP version \d+")
LISTED = re.compile(r"((?!.*[:,] )\S.*)\.([A-Za-z_]\w*)")  # by kunit.action=list
SUITE_BEGINS = re.compile(r" {4}# Subtest: (.*)")
SUITE_ENDS = re.compile(r"(not )?ok \d+ (?:- )?(.*?)(?: # SKIP.*)?")


@dataclass(frozen=True)
class Section:
    """What the kernel printed while one suite ran."""

    name: str
    lines: tuple[str, ...]  # as on the console
    failed: bool | None  # by its own last line. None if it has none.

    @property
    def text(self) -> str:
        return "".join(f"{kernel_log.message_of(line)}\n" for line in self.lines)


def listed(console: str) -> list[tuple[str, str]]:
    """Each suite and case. Once another message has come, only a line with no space counts."""
    names, in_list = [], True
    for message in map(kernel_log.message_of, _from_start(console)[1:]):
        found = LISTED.fullmatch(message)
        in_list = in_list and bool(found)
        if found and (in_list or " " not in message):
            names.append((found[1], found[2]))
    return names


def sections(console: str) -> list[Section]:
    found, lines, name = [], list[str](), None
    for line in _from_start(console)[1:]:
        message = kernel_log.message_of(line)
        if begins := SUITE_BEGINS.fullmatch(message):
            if name is not None:
                found.append(Section(name, tuple(lines), None))
                lines = []
            name = begins[1]
        lines.append(line)
        if (ends := SUITE_ENDS.fullmatch(message)) and name in (None, ends[2]):
            found.append(Section(ends[2], tuple(lines), bool(ends[1])))
            lines, name = [], None
    return found if name is None else [*found, Section(name, tuple(lines), None)]


def cases(console: str, kernel: Build, allow: Sequence[str]) -> list[Case]:
    """Their subtests are KTAP's results. A report of the kernel counts against the whole suite."""
    if not (parts := sections(console)):
        return []
    results = defaultdict(list)
    for result in ktap.parse(kernel, "\n".join(map(kernel_log.message_of, _from_start(console)))):
        results[result.path[0]].append(result)
    by_name = defaultdict(list)  # Nothing keeps two suites from having one name.
    for part in parts:
        by_name[part.name].append(part)
    return [_suite(same, results[name], kernel, allow) for name, same in by_name.items()]


def _suite(
    parts: Sequence[Section], results: Sequence[ktap.Result], kernel: Build, allow: Sequence[str]
) -> Case:
    name, log = parts[0].name, "".join(part.text for part in parts)
    inner = [result for result in results if result.path[1:]]
    subtests = tuple(_case(result, result.outcome, log) for result in inner if result.outcome)
    outcomes = {result.outcome for result in results}
    ends = {part.failed for part in parts}
    if None in ends or None in outcomes or not outcomes:
        own = Case(name, Outcome.FAILED, "some of its results are missing", log)
    elif True in ends and not any(case.outcome.bad for case in subtests):
        own = Case(name, Outcome.FAILED, "the suite's own result is not ok", log)
    elif not subtests and outcomes == {Outcome.SKIPPED}:
        own = Case(name, Outcome.SKIPPED, "the whole suite is skipped", log)
    else:
        own = Case(name, overall({outcome for outcome in outcomes if outcome}), log=log)

    printed = "".join(f"{line}\n" for part in parts for line in part.lines)
    reports = [report for report in kernel_log.scan(printed) if not report.is_kunit_result]
    case = replace(own, subtests=subtests).with_distinct_subtests()
    return case.merged(evidence.of_reports(name, reports, allow, kernel))


def _case(result: ktap.Result, outcome: Outcome, log: str) -> Case:
    suite, case, *parameters = result.path
    name = "/".join([f"{suite}.{case}", *parameters])
    if outcome is Outcome.PASSED:
        return Case(name)
    own = _own_lines(result, "not ok" if outcome.bad else "ok", log)
    reasons = re.findall(r"# \S+: (.*(?:FAILED|faulted|timed out).*)|# SKIP (.+)", own)
    return Case(name, outcome, "".join(reasons[0]) if reasons else str(outcome), own)


def _own_lines(result: ktap.Result, word: str, log: str) -> str:
    """From the result before it to its own."""
    _suite, *groups, name = result.path
    for group in groups:
        log = log[max(0, log.find(f"# Subtest: {group}\n")) :]
    last = re.search(rf"(?m)^ +{word} \d+ (?:- )?{re.escape(name)}(?: +#.*)? *\n", log)
    if not last:
        return log
    return re.split(r"(?m)^ +(?:(?:not )?ok \d.*|1\.\.\d+)\n", log[: last.start()])[-1] + last[0]


def _from_start(console: str) -> list[str]:
    lines = console.splitlines()
    starts = (n for n, line in enumerate(lines) if START.fullmatch(kernel_log.message_of(line)))
    return lines[next(starts, len(lines)) :]
