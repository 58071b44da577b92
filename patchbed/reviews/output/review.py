"""A review as its reports show it. review.json is this, field for field."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from patchbed import toolchain
from patchbed.errors import Error
from patchbed.kbuild.series_base import SeriesBase
from patchbed.reviews import configuring
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import SERIES, Culprit, Finding, Result, Status, TestRow, worst
from patchbed.reviews.verdict import Verdict

SHOWN: list[Status] = [status for status in Status if status is not Status.MOOT]
BLOCKED, UNFINISHED = "blocked", "unfinished"
SERIES_LABEL = "series"


@dataclass(frozen=True)
class CheckRow:
    """All the results of one check, for one patch or for the series."""

    name: str
    status: Status
    reason: str
    findings: tuple[Finding, ...] = ()
    at_fault: Culprit | None = None
    advice: str = ""
    target: str = ""
    blocked_by: str = ""  # That patch has the finding, and this row has none.
    command: str = ""
    compiler: str = ""
    config: str = ""  # This and `log` name files among the results.
    log: str = ""
    outcomes: str = ""
    is_style: bool = False
    is_local: bool = False

    @property
    def points_to_patch(self) -> bool:
        """Whether it is the series' row for a failure that a patch's row has too."""
        return bool(self.blocked_by) and self.status is Status.FAILED

    @classmethod
    def of(cls, results: Sequence[Result], *, is_style: bool) -> "CheckRow":
        first, remarkable = worst(results), [one for one in results if one.status != Status.PASSED]
        return cls(
            first.check,
            first.status,
            ". ".join(dict.fromkeys(result.reason for result in results)),
            tuple(dict.fromkeys(finding for result in results for finding in result.findings)),
            first.at_fault,
            " ".join(dict.fromkeys(result.advice for result in results if result.advice)),
            first.target,
            first.blocked_by if all(result.blocked_by for result in remarkable) else "",
            first.command,
            first.compiler,
            first.config,
            first.log,
            "; ".join(result.outcomes for result in results if result.outcomes),
            is_style,
            bool(remarkable) and all(result.is_local for result in remarkable),
        )


@dataclass(frozen=True)
class PatchReview:
    """One patch and its checks. A check that does not apply to the patch is left out."""

    number: int
    label: str  # such as "4/5", by its place in the whole series
    subject: str
    author: str
    message: str
    diff: str
    checks: list[CheckRow]
    coverage: dict[str, dict[int, int]]  # file, added line, runs


@dataclass(frozen=True)
class BaseTree:
    """What the series was applied to, in terms that mean the same on any machine."""

    version: str  # from its Makefile, such as 6.12.0-rc3
    commit: str = ""  # A tarball or a plain folder has none.
    series: tuple[str, ...] = ()  # those that the reviewed series stacks on
    declared_commit: str = ""  # the base-commit that the series names
    modified: bool = False  # The checkout had changes that are not in that commit.
    guessed: bool = False  # The series came by mail, and this is not its base-commit.

    @classmethod
    def of(cls, base: SeriesBase) -> "BaseTree":
        tree = base.tree
        makefile = tree.repo.read(tree.id, "Makefile")
        sublevel = re.search(r"(?m)^SUBLEVEL *= *(\d+)", makefile)
        candidate = re.search(r"(?m)^EXTRAVERSION *= *(-rc\d+)", makefile)
        version = tree.base + (f".{sublevel[1]}" if sublevel else "")
        version += candidate[1] if candidate else ""
        doubts = base.is_modified, base.is_guessed
        return cls(version, base.commit, tree.series, base.declared_commit, *doubts)

    def __str__(self) -> str:
        text = f"Linux {self.version}"
        changes = ", with local changes" if self.modified else ""
        text += f" (commit {self.commit[:12]}{changes})" if self.commit else ""
        text += f", with {' and '.join(self.series)}" if self.series else ""
        if self.declared_commit and not self.commit.startswith(self.declared_commit):
            text += f", and not on its base-commit {self.declared_commit[:12]}"
        return text


@dataclass(frozen=True)
class Review:
    verdict: str  # passed, warned, incomplete or failed
    series: str
    version: int
    subject: str
    message_id: str
    base: str  # the tree, in words that may name a local path
    remark: str
    patches: list[PatchReview]
    checks: list[CheckRow] = field(default_factory=list)  # of the series as a whole
    kernel: str | None = None  # the image of the series' kernel, if it was booted
    checkers: list[str] | None = None  # those of that kernel, such as KASAN
    tests: list[TestRow] = field(default_factory=list)
    tested_on: str = ""
    range_diff: str = ""
    previous_version: int | None = None
    tests_ran_added_code: bool = False  # in every patch that changes any
    tested: bool = False  # A Tested-by would be true.
    base_tree: BaseTree | None = None
    skipped: list[str] = field(default_factory=list)  # the checks that the user left out
    unchecked: list[str] = field(default_factory=list)  # changed files with no syntax to check
    cut_short: str = ""  # why it ended before its last check had, if it did
    left_out: int = 0  # the patches that --patches did not name
    arch: str = ""  # These four are those of the kernel that boots, if the review needs one.
    compiler: str = ""
    config: str = ""
    boot_log: str = ""

    @classmethod
    def unplanned(cls, series: str, cut_short: str) -> "Review":
        """Return the review that ended before it had its series, its base and a plan."""
        row = CheckRow("plan", Status.NOT_RUN, cut_short)
        return cls("incomplete", series, 1, series, "", "", "", [], [row], cut_short=cut_short)

    @classmethod
    def of(cls, plan: Plan, verdict: Verdict, cut_short: str = "") -> "Review":
        submission, results = plan.submission, verdict.results
        series, rows = submission.series, _rows(results, plan.style)
        tools = configuring.usual(plan).toolchain if plan.builds else None
        kernel = next((result.kernel for result in results if result.kernel), {})
        range_diff = "".join(result.range_diff for result in results)
        coverage = {result.patch: result.coverage for result in results if result.coverage}
        return cls(
            verdict=verdict.word,
            kernel=kernel.get("image"),
            checkers=[*filter(None, kernel.get("checkers", "").split(","))] if kernel else None,
            series=series.name,
            version=series.version,
            subject=submission.subject,
            message_id=series.message_id,
            base=submission.base_name,
            remark=submission.below.remark,
            patches=[
                PatchReview(
                    *(patch.number, patch.label, patch.subject),
                    *(patch.author, patch.message, patch.diff),
                    rows[patch.number],
                    {file: dict(runs) for file, runs in coverage.get(patch.number, {}).items()},
                )
                for patch in submission.patches
            ],
            checks=rows[SERIES],
            tests=[test for result in results for test in result.tests],
            tested_on=kernel.get("name", "") if any(r.tests or r.passing for r in results) else "",
            range_diff=range_diff,
            previous_version=series.previous.version if range_diff and series.previous else None,
            tests_ran_added_code=verdict.code_was_run,
            tested=verdict.tested,
            base_tree=BaseTree.of(submission.below),
            skipped=list(plan.skipped),
            unchecked=list(plan.unchecked),
            cut_short=cut_short,
            left_out=int(submission.patches[0].label.partition("/")[2]) - len(submission.patches),
            arch=tools.arch.name if tools else "",
            compiler=_version(tools.cc) if tools else "",
            config=kernel.get("config", ""),
            boot_log=kernel.get("log", ""),
        )

    @property
    def ok(self) -> bool:
        """Whether the command exits with 0."""
        return self.verdict in ("passed", "warned")

    @property
    def counts(self) -> str:
        """Such as "1 failed, 3 blocked, 9 passed"."""
        rows = (row for _, row in self.rows() if not row.points_to_patch)
        words = list(map(self.word, rows))
        order = *SHOWN[:2], BLOCKED, UNFINISHED, *SHOWN[2:]
        return ", ".join(f"{words.count(word)} {word}" for word in order if word in words)

    def word(self, check: CheckRow) -> str:
        """Return a check's status, or a word for a cause that it shares with other checks."""
        if check.blocked_by:
            return BLOCKED
        is_unfinished = check.status is Status.NOT_RUN and check.reason == self.cut_short != ""
        return UNFINISHED if is_unfinished else check.status

    def rows(self) -> Iterator[tuple[PatchReview | None, CheckRow]]:
        """Yield each check after its patch. Those of the whole series have none."""
        yield from ((patch, check) for patch in self.patches for check in patch.checks)
        yield from ((None, check) for check in self.checks)


def _version(compiler: str) -> str:
    with contextlib.suppress(Error, OSError):  # Some check has then said what is wrong with it.
        return toolchain.version(compiler)
    return ""


def _rows(results: Sequence[Result], style: Collection[str]) -> dict[int | None, list[CheckRow]]:
    grouped, rows = defaultdict(list), defaultdict[int | None, list[CheckRow]](list)
    for result in (result for result in results if result.status in SHOWN):
        grouped[result.patch, result.check].append(result)
    for (patch, name), own in grouped.items():
        rows[patch].append(CheckRow.of(own, is_style=name in style))
    return rows
