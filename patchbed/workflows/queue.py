"""Reviewing every series of a mailbox. A second run does only what is new."""

import dataclasses
import json
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbed import cache, json_output, state
from patchbed.errors import BadInput, Error
from patchbed.files import printable
from patchbed.kbuild import request as building
from patchbed.progress import Progress
from patchbed.render import render
from patchbed.reviews import check, plan
from patchbed.reviews.obstacles import UsersMistake
from patchbed.reviews.output import privacy, report, story
from patchbed.reviews.output.review import Review
from patchbed.reviews.patches import AlreadyApplied
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.mail import queue as mailbox
from patchbed.source.mail.queue import Queued
from patchbed.source.mail.text import slug
from patchbed.workflows import review as reviewing
from patchbed.workspace import Workspace

DATA, RECORD = "queue.json", "reviewed.json"
WAITING, REFUSED, APPLIED = "waiting", "not reviewed", "already applied"
VERDICTS = "failed", "incomplete", REFUSED, WAITING, "warned", "passed", APPLIED  # the worst first


@dataclass(frozen=True)
class Outcome:
    """What became of one series."""

    subject: str
    author: str
    message_id: str
    verdict: str = WAITING
    remarks: tuple[str, ...] = ()  # a line for each finding's cause, or why it was not reviewed
    folder: str = ""  # of its own reports
    version: int = 0
    base: str = ""
    seconds: float = 0
    is_new: bool = True  # This run has reviewed it, or was to.


@dataclass(frozen=True)
class _Record:
    """It lies beside the reports of a review that has ended by itself."""

    key: str
    tree: str  # that the user named, unless the series went onto its own base-commit
    outcome: Outcome


@dataclass
class Queue:
    shard: str
    series: list[Outcome] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        worst = min((VERDICTS.index(one.verdict) for one in self.series), default=len(VERDICTS) - 1)
        same = {REFUSED: "incomplete", WAITING: "incomplete", APPLIED: "passed"}
        return same.get(VERDICTS[worst], VERDICTS[worst])

    @property
    def ok(self) -> bool:
        return self.verdict in ("passed", "warned")

    @property
    def counts(self) -> str:
        found = Counter(one.verdict for one in self.series)
        return ", ".join(f"{found[word]} {word}" for word in VERDICTS if found[word]) or "no series"

    @property
    def worst_first(self) -> list[Outcome]:
        return sorted(self.series, key=lambda one: VERDICTS.index(one.verdict))

    def as_json(self) -> str:
        head = json_output.head(None, None) | {"verdict": self.verdict}
        return json.dumps(head | dataclasses.asdict(self), indent=2) + "\n"


def results_folder(workspace: Workspace) -> Path:
    return workspace.results / "queue"


def run(
    workspace: Workspace,
    request: reviewing.Request,
    wanted: BuildSettings,
    vm: VmSettings,
    progress: Progress,
    *,
    shard: str = "",
    dry_run: bool = False,
    on_outcome: Callable[[Outcome], object] = lambda _: None,
) -> Queue:
    """Review what is new. The index is written after each series, so an interruption loses one."""
    is_mine, top = _sharing(shard), results_folder(workspace)
    for names in (request.checks, request.skip):  # A mistake here is no fault of any series.
        plan.named(names, check.available(workspace))
    mine = list(filter(is_mine, mailbox.read(Path(request.mail), progress)))
    tree = building.base_tree(workspace, wanted, progress).id
    flags = replace(request, mail="", deadline=0), replace(wanted, jobs=0), vm
    key = cache.digest(repr(flags), reviewing.digest_of_own_files(workspace, request))

    queue = Queue(shard, [_earlier(one, top, key, tree) for one in mine])
    for index, one in enumerate(mine):
        if queue.series[index].is_new and not dry_run:
            _write(queue, workspace, wanted)
            progress.say(f"series {index + 1} of {len(mine)}: {one.subject}")
            with cache.scope():
                outcome, review = _review(one, workspace, request, wanted, vm, progress)
            queue.series[index] = outcome
            if review and not review.cut_short:
                is_own = review.base_tree and not review.base_tree.guessed
                state.save(
                    top / outcome.folder / RECORD, _Record(key, "" if is_own else tree, outcome)
                )
        on_outcome(queue.series[index])
    if not dry_run:
        _write(queue, workspace, wanted)
    return queue


def _sharing(shard: str) -> Callable[[Queued], bool]:
    """A series stays in its shard whatever else the mailbox has, and so do its next versions."""
    found = re.fullmatch(r"(\d{1,6}) */ *(\d{1,6})", shard.strip() or "1/1")
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"--shard takes I/N, with I from 1 to N, such as 2/4, and not {shard!r}")
    number, total = map(int, found.groups())
    return lambda one: int(cache.digest(one.subject.lower()), 16) % total == number - 1


def _folder(one: Queued) -> str:
    return f"{slug(one.subject)[:40].strip('-.') or 'series'}-{one.digest[:8]}"


def _earlier(one: Queued, top: Path, key: str, tree: str) -> Outcome:
    record = state.load(top / _folder(one) / RECORD, _Record)
    if record and record.key == key and record.tree in ("", tree):
        return replace(record.outcome, is_new=False)
    return Outcome(one.subject, one.author, one.message_id)


def _review(
    one: Queued,
    workspace: Workspace,
    request: reviewing.Request,
    wanted: BuildSettings,
    vm: VmSettings,
    progress: Progress,
) -> tuple[Outcome, Review | None]:
    outcome, began = Outcome(one.subject, one.author, one.message_id), time.monotonic()
    (folder := results_folder(workspace) / _folder(one)).joinpath(RECORD).unlink(missing_ok=True)
    try:
        asked = replace(request, mail="", mailed=one.read())
        review = reviewing.run(workspace, asked, wanted, vm, progress, folder=folder)
    except UsersMistake:
        raise
    except Exception as error:  # Whatever a stranger's mail has caused, the next may be sound.
        shutil.rmtree(folder, ignore_errors=True)
        why = str(error) if isinstance(error, Error | OSError) else f"patchbed crashed: {error!r}"
        is_applied = isinstance(error, AlreadyApplied)
        verdict, remarks = (APPLIED, ()) if is_applied else (REFUSED, (why,))
        return replace(outcome, verdict=verdict, remarks=remarks), None
    entries = (entry for entry in story.entries(review) if not entry.row.is_local)
    return replace(
        outcome,
        verdict=review.verdict,
        remarks=tuple(f"{entry.where} {entry.what}: {entry.row.reason}" for entry in entries),
        folder=folder.name,
        version=review.version,
        base=str(review.base_tree or ""),
        seconds=round(time.monotonic() - began, 1),
    ), review


def _write(queue: Queue, workspace: Workspace, wanted: BuildSettings) -> None:
    (top := results_folder(workspace)).mkdir(parents=True, exist_ok=True)
    public = privacy.Filter([workspace.root], wanted.source)
    page = render("review/queue.html.j2", queue=queue, public=public)
    (top / report.PAGE).write_text(printable(page), encoding="utf-8")
    (top / DATA).write_text(queue.as_json(), encoding="utf-8")
