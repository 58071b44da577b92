"""Every series of a mailbox, for a review of them all. A bad one does not hide the others."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.progress import SILENT, Progress
from patchbed.source.mail import grouping, mailbox, message, reader, selection
from patchbed.source.mail.mailbox import Limits, RawMessage
from patchbed.source.mail.message import Message
from patchbed.source.mail.revision import Revision
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.thread import Threads

LIMITS = Limits(size=512 << 20, messages=20_000, advice="Save a shorter time of the list.")


@dataclass(frozen=True)
class Queued:
    subject: str
    author: str
    message_id: str
    digest: str  # of its newest version. The trailers that replies add do not change it.
    read: Callable[[], MailedSeries]  # It raises BadInput if the series cannot be had.


def read(path: Path, progress: Progress) -> list[Queued]:
    """Return the series, oldest first, and then whatever else would be a pity to miss."""
    messages, refused = list[Message](), list[Queued]()
    with progress.step(f"reading {path}", often_quick=True):
        for number, raw in enumerate(mailbox.read(path, LIMITS), start=1):
            try:
                messages.append(message.parse(raw))
            except BadInput as error:
                refused.append(_unreadable(number, raw, error))
        threads = reader.threaded(messages, SILENT)
        found = [*_series(str(path), threads), *_pull_requests(threads)]
    if not found:
        raise BadInput(f"{path} holds no mailed patch")
    return [*found, *refused]


def _series(source: str, threads: Threads) -> Iterator[Queued]:
    for revisions in grouping.by_series(threads):
        newest = revisions[-1]
        if all(part.reply for part in newest.messages):
            continue
        content = [(one.message_id, one.content) for _, one in sorted(newest.patches.items())]
        read = functools.partial(_newest, source, revisions, threads)
        author = newest.first.text.author or ""
        yield Queued(newest.title, author, newest.first.id, cache.digest(content), read)


def _newest(source: str, revisions: list[Revision], threads: Threads) -> MailedSeries:
    newest = revisions[-1]
    if newest.missing and not any(r.version == newest.version and not r.missing for r in revisions):
        raise BadInput(str(newest))
    return selection.newest(source, revisions, threads, None, SILENT)


def _pull_requests(threads: Threads) -> Iterator[Queued]:
    for one in threads.messages:
        if one.pull_request and not (one.reply or one.patch):
            why = (
                f"it is a pull request. To fetch and review it, give --msgid={one.id} and no --all"
            )
            title, author = one.subject.title, one.text.author or ""
            yield Queued(title, author, one.id, cache.digest(one.id), _refusing(why))


def _unreadable(number: int, raw: RawMessage, error: BadInput) -> Queued:
    return Queued(f"message {number}", "", "", cache.digest(raw.content), _refusing(str(error)))


def _refusing(why: str) -> Callable[[], MailedSeries]:
    def refuse() -> MailedSeries:
        raise BadInput(why)

    return refuse
