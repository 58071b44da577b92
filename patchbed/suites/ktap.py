"""Reading KTAP and TAP, as the kernel's Documentation/dev-tools/ktap.rst describes them.

Real tests are less tidy than that page. They leave out the version line, print the plan last, run
several programs in a row, and nest a program's output by putting "# " before each of its lines.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from patchbed.runs.report import Outcome

MAX_LINES = 200_000  # that are not diagnostics
MAX_DEPTH = 64  # in columns

LINE = re.compile(
    r"""^(?P<indent>[# \t]*+)
    (?: (?P<version>K?TAP\ version\ \d+)
      | (?<=\#\ )Subtest:\ (?P<heading>.*)
      | 1\.\.(?P<plan>\d++) [ \t]*+ (?:\#.*)?
      | (?P<bail_out>Bail\ out!.*)
      | (?P<result>ok|not\ ok) (?:\ ++(?P<number>\d++)\b | (?!\S)) (?P<description>.*)
    ) [ \t\r]*+ $\n?""",
    re.MULTILINE | re.VERBOSE,
)
AFTER_UNFINISHED = re.compile(
    r"^(?![#\s]|ok |not ok )(.+?)((?:not |\b)ok (\d{1,9})\b)", re.MULTILINE
)
COMMENT = re.compile(r"(?<!\S)#(?:\s|$|(?=SKIP|TODO|XFAIL))", re.IGNORECASE)
SKIP = re.compile(r"(?<!\S)# ?SKIP", re.IGNORECASE)
EXPECTED_TO_FAIL = re.compile(r"(?<!\S)# ?(?:TODO|XFAIL)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Test:
    """One result, with those that are nested in it."""

    name: str  # "case N" if its line has no description
    outcome: Outcome | None  # None if it has no result line
    line: str = ""  # its result line
    log: str = ""  # from the plan or the result before it, up to and with that line
    log_after: str = ""  # from there to the next line that is no diagnostic
    subtests: tuple["Test", ...] = ()
    has_header: bool = False  # whether a version line or a plan announced subtests
    problems: tuple[str, ...] = ()  # of its subtests as a whole, such as a plan that is not met

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "Test"]]:
        """Yield every test below this one, after its own subtests, with the names on its path."""
        for test in self.subtests:
            below = (*path, test.name) if test.name else path
            yield from test.walk(below)
            yield below, test


def read(text: str) -> Test:
    """Return a test without a name or an outcome, whose subtests are the text's top level."""
    text = _with_lines_finished(text)
    lines, levels = _lines(text), [_Level(depth=0, start=0)]
    if len(lines) > MAX_LINES:
        levels[0].problems.append(f"it printed over {MAX_LINES} results, and the rest are not read")
        del lines[MAX_LINES:]
    start = 0  # of the log of the next result
    for index, line in enumerate(lines, 1):
        depth = _depth(line)
        nested = _close_below(levels, depth)
        if levels[-1].depth < depth:
            levels.append(_Level(depth, nested.start if nested else start))
        level = levels[-1]
        if line["result"]:
            end = lines[index].start() if index < len(lines) else len(text)
            log = text[nested.start if nested else start : line.end()]
            test = replace(_result(line, len(level.tests) + 1), log=log)
            test = replace(test, log_after=text[line.end() : end])
            level.add_result(nested.under(test) if nested else test, line["number"])
        else:
            level.add_unfinished(nested)
            level.add_header(line)
        if line["result"] or line["plan"]:
            start = line.end()
    levels[0].add_unfinished(_close_below(levels, 0))
    return levels[0].under(Test("", None))


@dataclass
class _Run:
    """The part of a level that one program printed."""

    planned: int | None = None
    reported: int = 0
    has_version: bool = False

    @property
    def full(self) -> bool:
        return self.planned is not None and self.reported >= self.planned


@dataclass
class _Level:
    """The lines of one depth that belong to the same parent."""

    depth: int
    start: int  # in the text
    heading: str = ""
    has_header: bool = False
    tests: list[Test] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    runs: list[_Run] = field(default_factory=list)
    open_runs: list[_Run] = field(default_factory=list)  # those that may expect more results

    def add_header(self, line: re.Match[str]) -> None:
        if line["bail_out"]:
            self.problems.append(line["bail_out"].strip())
            return
        self.has_header = True
        if line["heading"]:
            self.heading = self.heading or line["heading"].strip()
        elif line["version"]:
            run = self._open_run()  # The tcp_ao tests print their plan first.
            run = run if run and not (run.has_version or run.reported) else self._begin_run()
            run.has_version = True
        elif line["plan"]:
            run = self._open_run()
            run = run if run and run.planned is None else self._begin_run()
            run.planned = int(line["plan"][:18])

    def add_result(self, test: Test, number: str | None) -> None:
        """Count it towards the innermost plan that is not yet met."""
        another_program = number == "1" or not self.runs
        run = self._open_run() or (self._begin_run() if another_program else self.runs[-1])
        run.reported += 1
        self.tests.append(test)

    def add_unfinished(self, nested: "_Level | None") -> None:
        if nested:
            self.tests.append(nested.under(Test(nested.heading, None)))

    def under(self, parent: Test) -> Test:
        """Return the parent with this level as its subtests."""
        unmet = (
            f"its plan is 1..{run.planned}, but it reported {run.reported}"
            for run in self.runs
            if run.planned not in (None, run.reported)
        )
        problems, subtests = (*self.problems, *unmet), tuple(self.tests)
        return replace(parent, subtests=subtests, has_header=self.has_header, problems=problems)

    def _begin_run(self) -> _Run:
        self.runs.append(run := _Run())
        self.open_runs.append(run)
        return run

    def _open_run(self) -> _Run | None:
        while self.open_runs and self.open_runs[-1].full:
            self.open_runs.pop()
        return self.open_runs[-1] if self.open_runs else None


def _with_lines_finished(text: str) -> str:
    """Give a line of its own to each result that follows a message without a newline.

    That is done only for a number that the plan has and that is otherwise missing.
    """
    top = [line for line in _lines(text) if not line["indent"]]
    planned = max((int(line["plan"][:18]) for line in top if line["plan"]), default=0)
    reported = {line["number"] for line in top}

    def finished(found: re.Match[str]) -> str:
        missing = 0 < int(found[3]) <= planned and found[3] not in reported
        return f"{found[1]}\n{found[2]}" if missing else found[0]

    return AFTER_UNFINISHED.sub(finished, text) if planned else text


def _lines(text: str) -> list[re.Match[str]]:
    """Find the lines that are not diagnostics, up to one more than MAX_LINES.

    Many scripts print a plain "ok". It is a result only if there is a plan and no numbered result.
    """
    lines, planned, numbered = list[re.Match[str]](), False, False
    for line in LINE.finditer(text):
        lines.append(line)
        planned, numbered = planned or bool(line["plan"]), numbered or bool(line["number"])
        if len(lines) > MAX_LINES:
            return lines
    return [
        line
        for line in lines
        if not line["result"]
        or line["number"]
        or ("#" not in line["indent"] and (line["result"] != "ok" or (planned and not numbered)))
    ]


def _depth(line: re.Match[str]) -> int:
    indent = line["indent"] if line["heading"] is None else line["indent"].removesuffix("# ")
    return min(len(indent[:MAX_DEPTH].expandtabs()), MAX_DEPTH)


def _close_below(levels: list[_Level], depth: int) -> _Level | None:
    """Take off the levels that are deeper than this, and return the outermost of them."""
    closed = None
    while levels[-1].depth > depth:
        levels[-1].add_unfinished(closed)
        closed = levels.pop()
    return closed


def _result(line: re.Match[str], position: int) -> Test:
    """A failure that is marked as expected is no pass and no news, so it counts as skipped."""
    description = line["description"].strip()
    name = COMMENT.split(description, maxsplit=1)[0].removeprefix("- ").strip()
    outcome = Outcome.PASSED if line["result"] == "ok" else Outcome.FAILED
    if SKIP.search(description) or (outcome.bad and EXPECTED_TO_FAIL.search(description)):
        outcome = Outcome.SKIPPED
    shown = line[0][len(line["indent"]) :].strip()
    return Test(name or f"case {line['number'] or position}", outcome, shown)
