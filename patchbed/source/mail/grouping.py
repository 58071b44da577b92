"""Grouping messages into revisions, and revisions into series."""

import dataclasses
import re
from collections import Counter, defaultdict
from pathlib import PurePath

from patchbed.source.mail.amendments import RUN_SECONDS, amend
from patchbed.source.mail.message import Message
from patchbed.source.mail.revision import Revision
from patchbed.source.mail.thread import Threads


def by_series(threads: Threads) -> list[list[Revision]]:
    """Each series in the mailbox, as a list of its revisions, oldest first."""
    all_series: list[list[Revision]] = []
    for revision in sorted(_revisions(threads), key=lambda r: r.first.sent):
        if any(_add_amended(series, revision, threads) for series in all_series):
            continue
        related = [s for s in all_series if any(_related(revision, old, threads) for old in s)]
        all_series = [series for series in all_series if series not in related]
        all_series.append([*(old for series in related for old in series), revision])
    return [_oldest_first(series) for series in all_series]


def _add_amended(series: list[Revision], revision: Revision, threads: Threads) -> bool:
    """If the revision amends its sender's newest one in the series, add the result."""
    own = [old for old in series if revision.senders <= old.senders]
    if not (own and (amended := amend(_oldest_first(own)[-1], revision, threads))):
        return False
    series.append(amended)
    return True


def _oldest_first(revisions: list[Revision]) -> list[Revision]:
    """Sort by version. RFCs come first, since versions often restart at 1 after an RFC.

    An amended revision follows the one that it amends: its version may be that of a single patch.
    """
    proposed = max((r.sent for r in revisions if r.mailed and not r.rfc), default=0)

    def rank(revision: Revision) -> tuple[bool, int, int, int]:
        whole = revision.history[0]
        superseded = whole.rfc and whole.sent < proposed
        return not superseded, whole.version, whole.sent, len(revision.history)

    return sorted(revisions, key=rank)


def _revisions(threads: Threads) -> list[Revision]:
    patches = [message for message in threads.messages if message.patch]
    # A patch in a reply is a suggestion, unless there is nothing else.
    parts = _numbered([message for message in patches if not message.reply] or patches)
    heads = {part: _head(part, threads) for part in parts}
    followers = Counter(heads.values())

    groups: dict[object, list[Revision]] = defaultdict(list)
    for part, head in heads.items():
        assert part.patch
        version, number, total = part.subject.version, part.subject.number, part.subject.total
        if version is None:
            version = 1 if head.subject.version is None else head.subject.version
        if not part.id:  # Never sent, so From is the author, who may differ from patch to patch.
            thread = ""
        elif not head.parents and followers[head] == 1:
            thread = part.sender
        else:  # The cover letter's id, even if it is not in the mailbox.
            thread = head.parents[0] if head.parents and head.subject.number else head.id
        group = groups[thread, version, total, part.sender if _added_later(part, head) else ""]
        fitting = (r for r in reversed(group) if number not in r.patches or r.holds(part))
        if not (revision := next(fitting, None)):
            group.append(revision := Revision(version, total))
        revision.patches.setdefault(number, part.patch)
        revision.messages[part] = number
    return [revision for group in groups.values() for revision in group]


def _added_later(part: Message, head: Message) -> bool:
    """Whether it is a 3/2, or somebody else's answer to the cover letter that has a number."""
    if part.parents and part.subject.number > part.subject.total:
        return True
    late = head.subject.number == 0 and part.sent > head.sent + RUN_SECONDS
    return late and part.sender != head.sender


def _head(part: Message, threads: Threads) -> Message:
    """The topmost message of the same revision in this one's thread. It may be this one."""
    head = part
    for above in threads.ancestors(part):
        theirs, ours = above.subject, head.subject
        same = theirs.total == ours.total and ours.version in (None, theirs.version)
        if not (above.patch and same and theirs.number < ours.number):
            break
        head = above
    return head


def _numbered(parts: list[Message]) -> list[Message]:
    """Number the output of `git format-patch --no-numbered` from its file names."""
    names = (PurePath(part.origin).name for part in parts)
    numbers = [int(m[1]) for name in names if (m := re.match(r"(?:v\d+-)?(\d{4})-", name))]
    patches = [part for part in parts if part.subject.number]
    if len({*numbers}) < max(len(parts), 2) or any(p.id or p.subject.numbered for p in patches):
        return parts
    total = max(*numbers, *(part.subject.total for part in parts))
    return [
        dataclasses.replace(part, subject=dataclasses.replace(part.subject, number=n, total=total))
        for part, n in zip(parts, numbers, strict=True)
    ]


def _related(one: Revision, other: Revision, threads: Threads) -> bool:
    ours, theirs = one.subjects, other.subjects
    same_sender = bool(one.senders & other.senders) or not (one.mailed and other.mailed)
    if one.version == other.version:  # One may be a full or partial resend of the other.
        return same_sender and (ours <= theirs or theirs <= ours or one.title == other.title)
    shared = ours & theirs
    if shared and (same_sender or shared & {one.title.lower(), other.title.lower()}):
        return True
    older, newer = (one, other) if one.version < other.version else (other, one)
    return _answers(newer.first, older, threads)


def _answers(message: Message, earlier: Revision, threads: Threads) -> bool:
    ancestors = threads.ancestors(message)
    return any(m in earlier.messages and m.sender == message.sender for m in ancestors)
