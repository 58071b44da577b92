"""Find the reports of trouble in the kernel's log."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from patchbed.guest.report_forms import (
    CUT_HERE,
    FORMS,
    LOCKDEP_STOPS,
    MESSENGERS,
    NOTICES,
    OTHER,
    Form,
)

MARKER = "patchbed: "
MAX_REPORT_LINES = 1500
MAX_MESSAGE_LINES = 30
MAX_ENDING_LINES = 200
# The kernel prints no longer line, so the rest of one is not read.
MAX_LINE_LENGTH = 1024

STAMP = re.compile(r"\[ *\d+\.\d+\](?:\[ *[CT]\d+\])? ?")
# The end of a stamp, or the start of a line without one. It begins with a set of characters, which
# the re module searches for much faster than for "^".
MESSAGE_START = r"[\]\n](?:(?<=\d\]) ?+|(?<=\n)(?!\[ *\d))"
CUT = re.compile(CUT_HERE)
NOTICE = re.compile("|".join(NOTICES))
HEADLINES = [(re.compile(form.headline), form) for form in FORMS]
HEADLINE = re.compile("|".join(form.headline for form in FORMS))
REPORT_START = re.compile(f"{CUT_HERE}|{HEADLINE.pattern}")

STACK_START = re.compile(r"Call [Tt]race:")
STACK_LINE = re.compile(
    r" {1,2}(?:\? |</?[A-Z#]|0x|\S+\+0x)|\[<\w+>\] |(?:R\w\w|Code|PKRU): |[CDEFG][RS]\d?: "
)
STACK_END = " </TASK>"
PROGRAM_COUNTER = re.compile(r"RIP: 0010:|pc : |epc : ")
INTERRUPTED = re.compile(
    rf"{PROGRAM_COUNTER.pattern}| el1h_64_irq\+|\[<\w+>\] (?:do_irq|\w+_exception)\+"
)
FUNCTION = re.compile(r"\b([A-Za-z_]\w*)[\w.]*\+0x")
PLACE = re.compile(r"(?<![\w./+-])([\w./+-]+\.(?:[chS]|rs)):(\d{1,9})\b")
MESSENGER = re.compile(rf"_*(?:{'|'.join(MESSENGERS)})")

KUNIT_INDENT = 4
KUNIT_SUITE = re.compile(r"( *)# Subtest: (.*)")
KUNIT_RESULT = re.compile(r"( *)(not )?ok \d+ (?:- )?(.*)")
KUNIT_FAILURE = re.compile(
    r" +# (?:.*(?:EXPECTATION|ASSERTION) FAILED|.*failed to initialize|.*timed out"
    r"|\S+: (?:try faulted|internal error|\S+:\d+: ))"
)
KUNIT_LINE = re.compile(r" *+(?:# |(?:not )?ok \d)")

# What differs between two sightings of the same trouble. The group is the part to keep.
ACCIDENTAL = re.compile(
    r"(?<!\S)(\S+\.(?:[chS]|rs))\b(?::\d+)*"  # a source file's line and column
    r"|\+0x\w+/0x\w+|\.(?:cold|isra|part|constprop|llvm)\b"  # offsets, and the compiler's clones
    r"|(?i:\b(?:cpu|pid)\d+)|\b[0-9a-f]{8,}\b|(?<![a-z]-)\b\d\w*"  # numbers, but not kmalloc-64
)
# A task and its PID, as in sh/71, sh:71 or sh[71], but not a source file and its line.
TASK = re.compile(r"(?<!\S)(?!\S+\.[chS]:)\S+(?:[/:]\d+\b|\[\d+\])\S*")


@dataclass(frozen=True)
class KernelReport:
    """One report of trouble, such as a WARN, an oops, a lockdep splat or a failed KUnit case."""

    # Without its time stamp.
    headline: str
    # As on the console.
    lines: tuple[str, ...]
    # The letters with which this form of report may taint the kernel.
    taints: str

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @property
    def text(self) -> str:
        """The lines without their time stamps and caller ids."""
        return "\n".join(map(message_of, self.lines))

    @property
    def is_panic(self) -> bool:
        return self.headline.startswith("Kernel panic")

    @property
    def stops_lockdep(self) -> bool:
        form = _form(self.headline) or OTHER
        return form.stops_lockdep or bool(LOCKDEP_STOPS.search(self.text))

    @property
    def is_kunit_result(self) -> bool:
        return bool(KUNIT_RESULT.match(self.headline))

    @property
    def place(self) -> tuple[str, int] | None:
        """The file and line that its headline names."""
        found = PLACE.search(self.headline)
        return (found[1], int(found[2])) if found else None

    @property
    def signature(self) -> str:
        """What stays the same when the same trouble comes again, in another boot or build."""
        messages = self.text.split("\n")
        if result := KUNIT_RESULT.match(self.headline):
            suites = [suite[2] for suite in map(KUNIT_SUITE.match, messages) if suite]
            return " | ".join(["KUnit", *suites, result[3]])

        form = _form(self.headline) or OTHER
        if self.headline in messages:
            messages = messages[messages.index(self.headline) :]
        parts = [form.name, *_subject(form, messages), *_functions_at_fault(form, messages)]
        return " | ".join(dict.fromkeys(filter(None, parts)))


def scan(log: str) -> list[KernelReport]:
    """Every report in a log, in order. None holds the lines of another, or our markers."""
    return [report for _, report in located_reports(log)]


def named_code(text: str) -> tuple[set[str], set[str]]:
    """Return the source files and the functions in some reports, without the unwinder's guesses."""
    sure = "\n".join(line for line in text.split("\n") if " ? " not in line)
    return {file for file, _ in PLACE.findall(sure)}, set(FUNCTION.findall(sure))


def has_start_of_report(log: str) -> bool:
    """Whether a report begins in a log, even if its headline has not come yet."""
    return any(_lines_matching(log, REPORT_START))


def ending(log: str, lines: int = 40) -> str:
    """The end of a log, reaching back to its last report, or to the one that led to a panic."""
    last = log.splitlines()[-max(lines, MAX_ENDING_LINES) :]
    tail = "\n".join(last)
    start = max(0, len(last) - lines)
    found = located_reports(tail)
    if causes := [each for each in found if not each[1].is_panic] or found:
        offset, _ = causes[-1]
        start = min(start, tail.count("\n", 0, offset))
    return "\n".join(last[start:])


def without_repeats(log: str) -> str:
    """Keep the first of the reports that have one signature, and say how often it came again."""
    reports = dict(located_reports(log))
    unseen = Counter(report.signature for report in reports.values())
    kept = []
    for start, end in pairwise([*sorted({0, *reports}), len(log)]):
        piece, report = log[start:end], reports.get(start)
        if report and not (count := unseen.pop(report.signature, 0)):
            own = {*report.lines, ""}
            piece = "".join(f"{line}\n" for line in piece.splitlines() if line not in own)
        elif report and count > 1:
            piece = f"{piece.rstrip()}\n(That report came {count} times.)\n\n"
        kept.append(piece)
    return "".join(kept).rstrip()


def located_reports(log: str) -> list[tuple[int, KernelReport]]:
    """The reports, each with the offset at which it begins."""
    return sorted([*_kernel_reports(log), *_kunit_failures(log)], key=lambda each: each[0])


class _Line(NamedTuple):
    start: int
    end: int
    raw: str
    message: str


def message_of(line: str) -> str:
    """Without its stamp, which need not come first: user space can leave half a line."""
    start = stamp.end() if (stamp := STAMP.search(line)) else 0
    return line[start : start + MAX_LINE_LENGTH].rstrip()


def _line_at(log: str, start: int) -> _Line:
    newline = log.find("\n", start)
    end = len(log) if newline < 0 else newline + 1
    raw = log[start:end].rstrip("\r\n")
    return _Line(start, end, raw, message_of(raw))


def _lines_after(log: str, line: _Line) -> Iterator[_Line]:
    """The lines that follow one, without our markers."""
    while line.end < len(log):
        line = _line_at(log, line.end)
        if not line.message.startswith(MARKER):
            yield line


def _lines_matching(log: str, pattern: re.Pattern[str]) -> Iterator[_Line]:
    """The lines whose message begins with a pattern.

    Nearly all lines are ordinary, so one search skips to the next that might match.
    """
    candidate = re.compile(f"{MESSAGE_START}(?:{pattern.pattern})")
    line = _line_at(log, 0)
    while True:
        if pattern.match(line.message):
            yield line
        found = candidate.search(log, line.end - 1)
        if not found or line.end == len(log):
            return
        line = _line_at(log, log.rfind("\n", 0, found.start() + 1) + 1)


def _form(message: str) -> Form | None:
    """The form of which a message is the headline."""
    if not HEADLINE.match(message):
        return None
    form = next(form for headline, form in HEADLINES if headline.match(message))
    return None if form is OTHER and NOTICE.match(message) else form


class _Section(NamedTuple):
    """A headline, and the lines that belong to it. An oops has several."""

    form: Form
    headline: _Line
    lines: list[_Line]


def _kernel_reports(log: str) -> Iterator[tuple[int, KernelReport]]:
    reports: list[list[_Section]] = []
    # The reports that another section may continue, by the offset at which it has to begin.
    unfinished: dict[int, list[_Section]] = {}
    for section in _sections(log):
        report = unfinished.pop(section.lines[0].start, None)
        if report and re.match(report[-1].form.leads_to, section.headline.message):
            report.append(section)
        else:
            reports.append(report := [section])
        following = next(_lines_after(log, section.lines[-1]), None)
        if following and section.form.leads_to:
            unfinished[following.start] = report

    for report in reports:
        lines = [line for section in report for line in section.lines]
        taints = "".join(sorted({flag for section in report for flag in section.form.taints}))
        raw = tuple(line.raw for line in lines)
        yield lines[0].start, KernelReport(report[0].headline.message, raw, taints)


def _sections(log: str) -> Iterator[_Section]:
    done = 0
    for line in _lines_matching(log, REPORT_START):
        if line.start < done:
            continue
        head = _up_to_headline(log, line) if CUT.match(line.message) else [line]
        if head and (form := _form(head[-1].message)):
            done = head[-1].end
            yield _Section(form, head[-1], [*head, *_body(log, head[-1], form)])


def _up_to_headline(log: str, cut: _Line) -> list[_Line]:
    """A "cut here" line, the message after it and the headline, or nothing if none follows."""
    head = [cut]
    for line in islice(_lines_after(log, cut), MAX_MESSAGE_LINES):
        head.append(line)
        form = _form(line.message)
        if form and form.after_cut:
            return head
        if (form and not form.can_be_message) or CUT.match(line.message):
            break
    return []


def _body(log: str, headline: _Line, form: Form) -> Iterator[_Line]:
    """The lines after a headline, up to the end of its report or the start of another."""
    in_stack = False
    for count, line in enumerate(islice(_lines_after(log, headline), MAX_REPORT_LINES)):
        message = line.message
        if count >= form.reach and not in_stack:
            return
        other = _form(message)
        if other and other.reach == 0:
            continue  # Another CPU's one-line report has landed in this one.
        if other or CUT.match(message) or KUNIT_RESULT.match(message):
            return
        if in_stack and not form.end and not STACK_LINE.match(message):
            return
        yield line
        if re.match(form.end, message) if form.end else message == STACK_END:
            return
        in_stack = in_stack or bool(STACK_START.match(message))


def _kunit_failures(log: str) -> Iterator[tuple[int, KernelReport]]:
    """A report for each innermost failure. KTAP nests by indent; a suite's result is last."""
    if "not ok " not in log:
        return
    suites: dict[int, _Line] = {}
    reasons: list[_Line] = []
    # The indent of the last failure whose suite is still running.
    failed_at = 0
    for line in _lines_matching(log, KUNIT_LINE):
        if suite := KUNIT_SUITE.match(line.message):
            indent = len(suite[1])
            suites = {outer: suites[outer] for outer in suites if outer < indent} | {indent: line}
            failed_at = min(failed_at, indent - KUNIT_INDENT)
            reasons = []
        elif result := KUNIT_RESULT.match(line.message):
            indent = len(result[1])
            suites = {outer: suites[outer] for outer in suites if outer <= indent}
            failed = result[2] and not re.search(r"(?i)# (?:SKIP|TODO|XFAIL)", result[3])
            if failed and failed_at <= indent:
                raw = tuple(each.raw for each in [*suites.values(), *reasons, line])
                yield [*reasons, line][0].start, KernelReport(line.message.strip(), raw, "")
            failed_at = indent if failed else min(failed_at, indent)
            reasons = []
        elif KUNIT_FAILURE.match(line.message) and len(reasons) < MAX_REPORT_LINES:
            reasons += [line, *_expectation(log, line)]


def _expectation(log: str, failure: _Line) -> Iterator[_Line]:
    """The lines in which KUnit says what it expected and what it got."""
    if " FAILED" not in failure.message:
        return
    for line in islice(_lines_after(log, failure), MAX_MESSAGE_LINES):
        if KUNIT_LINE.match(line.message) or REPORT_START.match(line.message):
            return
        yield line


def _subject(form: Form, messages: list[str]) -> Iterator[str]:
    if form.subject:
        for found in islice(re.finditer(form.subject, "\n".join(messages), re.MULTILINE), 3):
            for part in filter(None, found.groups()):
                known = TASK.sub("", part) if form is OTHER else part
                yield " ".join(ACCIDENTAL.sub(r"\1", known).split())


def _functions_at_fault(form: Form, messages: list[str]) -> list[str]:
    """The function that the headline names, and the innermost one that is no mere messenger."""
    named = FUNCTION.findall(messages[0])[:1]
    functions = [*named, *_stack(form, messages)]
    return named + [name for name in functions if not MESSENGER.fullmatch(name)][:1]


def _stack(form: Form, messages: list[str]) -> Iterator[str]:
    """The functions on a report's stack, innermost first, without the unwinder's guesses."""
    interrupted = form.from_interrupt and any(map(INTERRUPTED.match, messages))
    start = INTERRUPTED if interrupted else STACK_START
    in_stack = False
    for message in messages:
        in_stack = in_stack or bool(start.match(message) or PROGRAM_COUNTER.match(message))
        is_frame = PROGRAM_COUNTER.match(message) or STACK_LINE.match(message)
        if in_stack and is_frame and not message.startswith(" ? "):
            yield from FUNCTION.findall(message)[:1]
