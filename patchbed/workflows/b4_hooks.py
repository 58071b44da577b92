"""Reviewing for b4, which gives a check command one mail at a time.

A patch needs those before it. b4 sends them in order, so each is kept for the next.
"""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.files import printable, read_text
from patchbed.progress import SILENT
from patchbed.reviews.check import QUICK
from patchbed.reviews.output import report, story
from patchbed.reviews.output.review import Review
from patchbed.reviews.output.story import Entry
from patchbed.reviews.patches import AlreadyApplied
from patchbed.reviews.results import Status
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.history import History
from patchbed.source.mail import mailbox, message
from patchbed.source.mail.message import Message
from patchbed.source.mail.series import MailedSeries
from patchbed.workflows import review as reviewing
from patchbed.workspace import Workspace

TRACKING = "B4_TRACKING_FILE"
STATUSES = {"failed": "fail", "incomplete": "warn", "warned": "warn", "passed": "pass"}
MOST_KEPT = 200  # series, of which the mails and the reports stay


@dataclass(frozen=True)
class Answer:
    """What b4 is told. If there is no review, `excuse` says why."""

    review: Review | None = None
    page: Path | None = None
    excuse: str = ""

    @property
    def entries(self) -> list[Entry]:
        entries = story.entries(self.review) if self.review else []
        return [
            one for one in entries if not (one.row.is_local and one.row.status is Status.WARNED)
        ]

    def as_lines(self) -> str:
        """For `b4 prep` and `b4 am`: any line is a warning, and one with "ERROR:" is a failure."""
        lines = [f"not checked: {self.excuse}"] if self.excuse else []
        for entry in self.entries:
            row, mark = entry.row, "ERROR: " if entry.row.status is Status.FAILED else ""
            for text in [str(found).partition("\n")[0] for found in row.findings] or [row.reason]:
                own = f"{row.name}: {text}" if row.status is not Status.NOT_RUN else ""
                told = own or f"{entry.what} was not run: {row.reason}"
                lines.append(mark + told.replace("ERROR:", "error:"))
        return printable("".join(f"{line}\n" for line in dict.fromkeys(lines)))

    def as_json(self, tool: str) -> str:
        """For `b4 review`."""
        one = {"tool": tool, "status": "warn", "summary": f"not checked: {self.excuse}"}
        if self.review and self.page:
            status = STATUSES[self.review.verdict] if self.entries else "pass"
            causes = (f"{entry.what}: {entry.row.reason}" for entry in self.entries)
            summary = next(causes, "") or self.review.counts
            details = report.summary(self.review)
            one |= {
                "status": status,
                "summary": summary,
                "url": self.page.as_uri(),
                "details": details,
            }
        return json.dumps([one], indent=2) + "\n"


@dataclass(frozen=True)
class _Tracked:
    """A series that `b4 review` has put on a branch."""

    first: str  # the commit of its first patch
    branch: str
    has_prerequisites: bool

    @classmethod
    def read(cls) -> "_Tracked | None":
        if not (path := os.environ.get(TRACKING)):
            return None
        try:
            series = json.loads(read_text(Path(path)))["series"]
            branch = f"refs/heads/b4/review/{series['change-id']}"
            return cls(
                series["first-patch-commit"], branch, bool(series.get("prerequisite-commits"))
            )
        except (ValueError, LookupError, TypeError):
            raise BadInput(f"{path}, which {TRACKING} names, is no tracking file of b4") from None

    def below(self, wanted: BuildSettings) -> BuildSettings:
        """Prerequisites are a stranger's code too, though they are part of the base."""
        wanted = replace(wanted, ref=f"{self.first}^")
        return replace(wanted, sandbox=True, sandbox_all=True) if self.has_prerequisites else wanted


def check_patch(
    workspace: Workspace,
    mail: bytes,
    request: reviewing.Request,
    wanted: BuildSettings,
    vm: VmSettings,
) -> Answer:
    """Run the quick checks on one patch, on top of those before it."""
    one, tracked = _parsed(mail), _Tracked.read()
    if not (one.patch and one.patch.diff):
        return Answer(excuse="this mail has no patch")
    folder, patches = _folder(workspace, one), [one.patch]
    (folder / f"{one.subject.number}.eml").write_bytes(mail)
    history = None if tracked else History.of(wanted.source, wanted.ref)
    if parent := history and history.parent_of_patch(one.patch.subject, one.patch.diff):
        wanted = replace(wanted, ref=parent)  # It is a commit of the user's own branch.
    else:
        wanted = tracked.below(wanted) if tracked else wanted
        patches = [
            *(earlier.patch for earlier in _earlier(folder, one) if earlier.patch),
            one.patch,
        ]

    series = MailedSeries(one.subject.version or 1, None, tuple(patches))
    request = replace(request, mailed=series, last_only=True, base_commit=not (tracked or parent))
    request = replace(request, checks=request.checks or [QUICK])
    answer = _reviewed(workspace, request, wanted, vm, folder / str(one.subject.number))
    if answer.review and (stuck := _not_applying(answer.review)):
        if stuck < len(patches):
            return Answer(excuse=f"patch {stuck} before it does not apply")
        if len(patches) < one.subject.number and not parent:
            return Answer(
                excuse="it does not apply alone, and b4 has not sent the patches before it"
            )
    return answer


def check_series(
    workspace: Workspace,
    mail: bytes,
    request: reviewing.Request,
    wanted: BuildSettings,
    vm: VmSettings,
) -> Answer:
    """Review the whole series that a cover letter or a first patch belongs to."""
    one, tracked = _parsed(mail), _Tracked.read()
    folder = _folder(workspace, one)
    if tracked and (history := History.of(wanted.source, "")):
        shutil.rmtree(patches := folder / "patches", ignore_errors=True)
        history.export(f"{tracked.first}^..{tracked.branch}^", patches.absolute())
        request, wanted = (
            replace(request, mail=str(patches), base_commit=False),
            tracked.below(wanted),
        )
        return _reviewed(workspace, request, wanted, vm, folder / "series")

    if one.patch and one.patch.diff:
        (folder / f"{one.subject.number}.eml").write_bytes(mail)
    past_the_end = replace(one, subject=replace(one.subject, number=one.subject.total + 1))
    parts = [part.patch for part in _earlier(folder, past_the_end) if part.patch]
    if len(parts) < one.subject.total:
        return Answer(excuse="b4 has sent only one mail. Take the series under review first")
    cover = None if one.subject.number else one.patch
    series = MailedSeries(one.subject.version or 1, cover, tuple(parts))
    return _reviewed(workspace, replace(request, mailed=series), wanted, vm, folder / "series")


def _parsed(mail: bytes) -> Message:
    if len(raw := mailbox.unpack([("standard input", mail)])) != 1:
        raise BadInput("this is a check command for b4, and takes one mail on standard input")
    return message.parse(raw[0])


def _folder(workspace: Workspace, one: Message) -> Path:
    """Return the directory that all mails of one posting share."""
    thread = one.parents[-1] if one.parents else one.id
    top = workspace.results / "b4"
    folder = top / cache.digest(thread or one.sender, one.subject.version or 1, one.subject.total)
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    for old in sorted(top.iterdir(), key=os.path.getmtime)[:-MOST_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    return folder


def _earlier(folder: Path, one: Message) -> Iterator[Message]:
    """Yield the patches before one, if b4 has sent them all."""
    files = [folder / f"{number}.eml" for number in range(1, one.subject.number)]
    if all(map(Path.exists, files)):
        yield from (_parsed(file.read_bytes()) for file in files)


def _reviewed(
    workspace: Workspace,
    request: reviewing.Request,
    wanted: BuildSettings,
    vm: VmSettings,
    to: Path,
) -> Answer:
    try:
        review = reviewing.run(workspace, request, wanted, vm, SILENT, folder=to)
    except AlreadyApplied:
        return Answer(excuse="the tree has it already")
    return Answer(review, (to / report.PAGE).absolute())


def _not_applying(review: Review) -> int:
    """Return the number of the first patch that has not applied, or 0."""
    stuck = Status.FAILED, Status.NOT_RUN
    rows = ((patch, row) for patch, row in review.rows() if row.name == "applies")
    return next((patch.number for patch, row in rows if patch and row.status in stuck), 0)
