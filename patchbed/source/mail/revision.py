"""Grouping messages into revisions, and revisions into series."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from patchbed.source.mail.message import Message
from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.thread import Threads


@dataclass(eq=False)
class Revision:
    """The messages of one run of `git send-email`. A resend is a revision of its own."""

    version: int
    total: int
    patches: dict[int, PatchMessage] = field(default_factory=dict)  # by number; 0 is the cover
    messages: list[Message] = field(default_factory=list)  # duplicates included

    @cached_property
    def title(self) -> str:
        return self.patches[min(self.patches)].subject

    @property
    def missing(self) -> list[int]:
        return [n for n in range(1, max(self.total, *self.patches, 1) + 1) if n not in self.patches]

    @property
    def sent(self) -> int:
        return self.messages[-1].sent

    @property
    def mailed(self) -> bool:
        """False for `git format-patch` output, whose dates are those of the commits."""
        return any(message.id for message in self.messages)

    @property
    def rfc(self) -> bool:
        return any(message.subject.tagged("rfc") for message in self.messages)

    @cached_property
    def subjects(self) -> set[str]:
        return {patch.subject.lower() for patch in self.patches.values()}

    def holds(self, part: Message) -> bool:
        """Whether it has the same patch or cover letter, under any message id."""
        held = self.patches.get(part.subject.number)
        return bool(held and part.patch and held.content == part.patch.content)

    def __str__(self) -> str:
        text = f"v{self.version} of {self.title!r}"
        if not (missing := [f"{number}/{self.total}" for number in self.missing]):
            return text
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        return f"{text} is incomplete: it lacks {', '.join(missing[:20])}{more}"


def by_series(threads: Threads) -> list[list[Revision]]:
    """Each series in the mailbox, as a list of its revisions, oldest first."""
    all_series: list[list[Revision]] = []
    for revision in _revisions(threads):
        related = [s for s in all_series if any(_related(revision, old, threads) for old in s)]
        all_series = [series for series in all_series if series not in related]
        all_series.append([*(old for series in related for old in series), revision])
    return [_oldest_first(series) for series in all_series]


def _oldest_first(revisions: list[Revision]) -> list[Revision]:
    """Sort by version. RFCs come first, since versions often restart at 1 after an RFC."""
    proposed = max((r.sent for r in revisions if r.mailed and not r.rfc), default=0)
    return sorted(revisions, key=lambda r: (not (r.rfc and r.sent < proposed), r.version, r.sent))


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
        group = groups[thread, version, total]
        fitting = (r for r in reversed(group) if number not in r.patches or r.holds(part))
        if not (revision := next(fitting, None)):
            group.append(revision := Revision(version, total))
        revision.patches.setdefault(number, part.patch)
        revision.messages.append(part)
    return [revision for group in groups.values() for revision in group]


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
    if one.version == other.version:  # One may be a full or partial resend of the other.
        return ours <= theirs or theirs <= ours or one.title == other.title
    older, newer = (one, other) if one.version < other.version else (other, one)
    return bool(ours & theirs) or _answers(newer.messages[0], older.messages, threads)


def _answers(message: Message, earlier: Sequence[Message], threads: Threads) -> bool:
    return any(m in earlier and m.sender == message.sender for m in threads.ancestors(message))
