"""Sorting patches into sendings, and sendings into the series that they are versions of."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from patchbed.source.mail.letter import Letter
from patchbed.source.mail.message import Message
from patchbed.source.mail.thread import Threads


@dataclass(eq=False)
class Sending:
    """What one run of `git send-email` sent, as far as it is in the mailbox."""

    version: int
    total: int
    letters: dict[int, Letter] = field(default_factory=dict)  # by number
    messages: list[Message] = field(default_factory=list)  # copies included

    @cached_property
    def title(self) -> str:
        return self.letters[min(self.letters)].subject

    @property
    def missing(self) -> list[int]:
        return [n for n in range(1, max(self.total, *self.letters, 1) + 1) if n not in self.letters]

    @property
    def sent(self) -> int:
        return self.messages[-1].sent

    @property
    def mailed(self) -> bool:
        """If not, it is `git format-patch` output, whose dates are those of the commits."""
        return any(message.id for message in self.messages)

    @property
    def rfc(self) -> bool:
        return any(message.subject.tagged("rfc") for message in self.messages)

    @cached_property
    def subjects(self) -> set[str]:
        return {letter.subject.lower() for letter in self.letters.values()}

    def holds(self, part: Message) -> bool:
        """Whether it has this very patch or cover letter, under whatever message id."""
        held = self.letters.get(part.subject.number)
        return bool(held and part.letter and held.content == part.letter.content)

    def __str__(self) -> str:
        text = f"v{self.version} of {self.title!r}"
        if not (missing := [f"{number}/{self.total}" for number in self.missing]):
            return text
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        return f"{text} is incomplete: it lacks {', '.join(missing[:20])}{more}"


def sort(threads: Threads) -> list[list[Sending]]:
    """Each series in the mailbox, as its sendings from the oldest to the newest."""
    families: list[list[Sending]] = []
    for sending in _sendings(threads):
        kin = [f for f in families if any(_related(sending, other, threads) for other in f)]
        families = [family for family in families if family not in kin]
        families.append([*(other for family in kin for other in family), sending])
    return [_oldest_first(family) for family in families]


def _oldest_first(family: list[Sending]) -> list[Sending]:
    """By version, except that versions may begin again at 1 once a series is no longer an RFC."""
    proposed = max((s.sent for s in family if s.mailed and not s.rfc), default=0)
    return sorted(family, key=lambda s: (not (s.rfc and s.sent < proposed), s.version, s.sent))


def _sendings(threads: Threads) -> list[Sending]:
    letters = [message for message in threads.messages if message.letter]
    # A patch in a reply is a suggestion, unless there is nothing else.
    parts = _numbered([message for message in letters if not message.reply] or letters)
    heads = {part: _head(part, threads) for part in parts}
    followers = Counter(heads.values())

    groups: dict[object, list[Sending]] = defaultdict(list)
    for part, head in heads.items():
        assert part.letter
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
        room = (s for s in reversed(group) if number not in s.letters or s.holds(part))
        if not (sending := next(room, None)):
            group.append(sending := Sending(version, total))
        sending.letters.setdefault(number, part.letter)
        sending.messages.append(part)
    return [sending for group in groups.values() for sending in group]


def _head(part: Message, threads: Threads) -> Message:
    """The first part of the same sending that this one was threaded to, or else itself."""
    head = part
    for above in threads.ancestors(part):
        theirs, ours = above.subject, head.subject
        same = theirs.total == ours.total and ours.version in (None, theirs.version)
        if not (above.letter and same and theirs.number < ours.number):
            break
        head = above
    return head


def _numbered(parts: list[Message]) -> list[Message]:
    """`git format-patch --no-numbered` leaves the order to the names of its files."""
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


def _related(one: Sending, other: Sending, threads: Threads) -> bool:
    ours, theirs = one.subjects, other.subjects
    if one.version == other.version:  # Sent again, whole or in part?
        return ours <= theirs or theirs <= ours or one.title == other.title
    older, newer = (one, other) if one.version < other.version else (other, one)
    return bool(ours & theirs) or _answers(newer.messages[0], older.messages, threads)


def _answers(message: Message, earlier: Sequence[Message], threads: Threads) -> bool:
    return any(m in earlier and m.sender == message.sender for m in threads.ancestors(message))
