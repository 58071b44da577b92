"""The one complete series in some mail, with what its reviewers gave it."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.progress import SILENT, Progress
from patchbed.source.mail import archive, git, mailbox, message, sending
from patchbed.source.mail.letter import Letter
from patchbed.source.mail.sending import Sending
from patchbed.source.mail.text import slug
from patchbed.source.mail.thread import Threads
from patchbed.workspace import PROGRAM

BLANK_COVER = "*** SUBJECT HERE ***"  # as `git format-patch --cover-letter` leaves it


@dataclass(frozen=True)
class Posting:
    version: int
    cover: Letter | None
    patches: tuple[Letter, ...]
    earlier: tuple["Posting", ...] = ()  # the older complete versions in the same mail

    @property
    def letters(self) -> tuple[Letter, ...]:
        return (self.cover, *self.patches) if self.cover else self.patches

    @property
    def name(self) -> str:
        """A name for its folder. To --series, `none` means no series."""
        name = slug(
            (self.patches if self.letters[0].subject == BLANK_COVER else self.letters)[0].subject
        )
        return "unnamed" if name in ("", "none") else name

    @property
    def message_id(self) -> str:
        return self.letters[0].message_id

    @property
    def base_commit(self) -> str:
        return next(filter(None, (letter.base_commit for letter in self.letters)), "")


def from_path(path: Path, progress: Progress) -> Posting:
    """From an mbox, gzipped or not, a maildir, one mail, or a folder of mails or patches."""
    threads = Threads(map(message.parse, mailbox.read(path)))
    return _choose(str(path), threads, sending.sort(threads), progress)


def from_msgid(msgid: str, progress: Progress) -> Posting:
    """From a message id or its URL. Where a thread holds several series, the id picks one."""
    msgid, mails = archive.fetch(msgid, progress)
    threads = Threads(map(message.parse, mails))
    families = sending.sort(threads)
    if named := threads.by_id.get(msgid):
        part = named if named.letter and not named.reply else threads.topic(named)
        families = [f for f in families if any(part in s.messages for s in f)] or families
    return _choose(f"the thread of {msgid}", threads, families, progress)


def _choose(
    source: str, threads: Threads, families: list[list[Sending]], progress: Progress
) -> Posting:
    if not families:
        raise _no_patch(source, threads)
    if len(families) > 1:
        names = "".join(f"  {family[-1]}\n" for family in families[:20])
        raise BadInput(
            f"{source} holds {len(families)} separate series:\n{names}"
            "Save the mails of one of them alone, or name it with --msgid."
        )
    [sendings] = families
    if not (complete := [s for s in sendings if not s.missing]):
        raise BadInput("\n".join(map(str, reversed(sendings))))

    chosen = complete[-1]
    _check(source, chosen, sendings, progress)
    for newer in sendings[sendings.index(chosen) + 1 :]:
        progress.say(f"a later sending is passed over, as {newer}")
    for other in complete:
        if other.mailed and other.sent > chosen.sent:
            progress.say(f"{other} is passed over for its lower version, though it was sent later")
    choice = f", the newest complete one of {len(sendings)} sendings" * (len(sendings) > 1)
    progress.say(f"taking {chosen}{choice}")
    older = {s.version: s for s in complete if s.version != chosen.version}
    earlier = tuple(_reviewed(s, sendings, threads, SILENT) for s in older.values())
    return dataclasses.replace(_reviewed(chosen, sendings, threads, progress), earlier=earlier)


def _check(source: str, chosen: Sending, sendings: list[Sending], progress: Progress) -> None:
    if not chosen.mailed and sum(s.version == chosen.version for s in sendings) > 1:
        raise BadInput(
            f"{source} holds {chosen} more than once, with differences, "
            "and nothing tells which patches belong together. Remove the stale ones."
        )
    diffs = {n: git.examine(letter.diff) for n, letter in sorted(chosen.letters.items()) if n}
    for number, diff in diffs.items():
        if diff.damage:
            raise BadInput(
                f"{number}/{chosen.total} of {chosen} has a damaged diff: {diff.damage}\n"
                "It may be cut short, or a mail program may have changed its lines."
            )
    for number, diff in diffs.items():
        if short := diff.files_short:
            progress.say(
                f"{number}/{chosen.total} lacks {short} of the files that its diffstat counts: "
                "it was cut short, or edited by hand"
            )


def _reviewed(
    chosen: Sending, sendings: list[Sending], threads: Threads, progress: Progress
) -> Posting:
    """Add the trailers from replies. Those to the cover letter are for every patch."""
    numbers = {
        part: part.subject.number
        for other in sendings
        if other.version == chosen.version
        for part in other.messages
        if other is chosen or chosen.holds(part)
    }
    given: dict[int, list[str]] = defaultdict(list)
    for reply in threads.messages:
        topic = threads.topic(reply) if reply.trailers or reply.hearsay else None
        if topic in numbers:
            given[numbers[topic]] += reply.trailers
            for trailer in reply.hearsay:
                progress.say(f"leaving out {trailer!r}, as it was {reply.sender} who sent it")
    patches = tuple(
        dataclasses.replace(patch, message=git.add_trailers(patch.message, given[n] + given[0]))
        for n, patch in sorted(chosen.letters.items())
        if n
    )
    return Posting(chosen.version, chosen.letters.get(0), patches)


def _no_patch(source: str, threads: Threads) -> BadInput:
    if request := next((m for m in threads.messages if m.pull_request), None):
        return BadInput(
            f"{request.subject.title!r} is a pull request, not a series of patches.\n"
            f"Build the branch that it names: {PROGRAM} build --source URL --ref BRANCH"
        )
    if not (count := len(threads.messages)):
        return BadInput(f"{source} holds no mail, and so no patch")
    return BadInput(f"{source} holds no patch, in {count} message{'s' * (count != 1)}")
