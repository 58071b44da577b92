"""From the console of a boot that ran KUnit to a case for each of its suites."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from patchbed.guest import kernel_log
from patchbed.kbuild.kernel import Build
from patchbed.runs import evidence
from patchbed.runs.report import Case, Outcome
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
    """Return a case for each suite. A report of the kernel counts against the whole suite."""
    by_name = defaultdict(list)  # Nothing keeps two suites from having one name.
    for part in sections(console):
        by_name[part.name].append(part)
    return [_suite(same, kernel, allow) for same in by_name.values()]


def _suite(parts: Sequence[Section], kernel: Build, allow: Sequence[str]) -> Case:
    name, log = parts[0].name, "".join(part.text for part in parts)
    tests = [found for part in parts for found in ktap.read(part.text).walk()]
    leaves = [(path, test) for path, test in tests if test.outcome and not test.subtests]
    subtests = tuple(_case(path, test) for path, test in leaves if path[1:])
    outcomes = {_outcome(test) for _, test in leaves}
    ends = {part.failed for part in parts}
    if None in ends or not outcomes or any(test.problems or not test.outcome for _, test in tests):
        own = Case(name, Outcome.FAILED, "some of its results are missing", log)
    elif True in ends and not any(case.outcome.bad for case in subtests):
        own = Case(name, Outcome.FAILED, "the suite's own result is not ok", log)
    elif not subtests and outcomes == {Outcome.SKIPPED}:
        own = Case(name, Outcome.SKIPPED, "the whole suite is skipped", log)
    else:
        own = Case(name, overall(outcomes), log=log)

    printed = "".join(f"{line}\n" for part in parts for line in part.lines)
    reports = [report for report in kernel_log.scan(printed) if not report.is_kunit_result]
    case = replace(own, subtests=subtests, stable_names=True).with_distinct_subtests()
    return case.merged(evidence.of_reports(name, reports, allow, kernel))


def _case(path: Sequence[str], test: ktap.Test) -> Case:
    suite, case, *parameters = path
    name, outcome = "/".join([f"{suite}.{case}", *parameters]), _outcome(test)
    if outcome is Outcome.PASSED:
        return Case(name)
    reasons = re.findall(r"# \S+: (.*(?:FAILED|faulted|timed out).*)|# SKIP (.+)", test.log)
    return Case(name, outcome, "".join(reasons[0]) if reasons else str(outcome), test.log)


def _outcome(leaf: ktap.Test) -> Outcome:
    """Like kunit.py, fail a test that announces subtests, runs none, and says that it passed."""
    empty = leaf.has_header and leaf.outcome is Outcome.PASSED
    return leaf.outcome if leaf.outcome and not empty else Outcome.FAILED


def _from_start(console: str) -> list[str]:
    lines = console.splitlines()
    starts = (n for n, line in enumerate(lines) if START.fullmatch(kernel_log.message_of(line)))
    return lines[next(starts, len(lines)) :]
