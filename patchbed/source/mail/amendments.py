"""A patch that its author sent alone in reply to a series, to replace a patch or to add one."""

import itertools

from patchbed.source import diff
from patchbed.source.mail.message import Message
from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.revision import Revision
from patchbed.source.mail.thread import Threads

RUN_SECONDS = 600  # Patches that are closer in time come from one run of `git send-email`.


def amend(old: Revision, new: Revision, threads: Threads) -> Revision | None:
    """The old revision with the patches of its sender's new one, if they were sent for that."""
    if 0 in new.patches or not (new.missing or new.lone):
        return None
    numbers = {part: n for part in new.messages if (n := _number(part, old, threads))}
    if len(numbers) < len(new.messages):
        return None
    # Patches that were sent together are a new revision, of which some are missing.
    replacing = {n: part.sent for part, n in numbers.items() if n <= old.total}
    if any(b - a < RUN_SECONDS for a, b in itertools.pairwise(sorted(replacing.values()))):
        return None

    patches = old.patches | {n: part.patch for part, n in numbers.items() if part.patch}
    kept = {m: n for m, n in old.messages.items() if patches[n].content == old.patches[n].content}
    return Revision(
        version=max(old.version, new.version),
        total=max(old.total, new.total, *patches),
        patches=patches,
        messages=kept | numbers,
        amends=old,
    )


def _number(part: Message, old: Revision, threads: Threads) -> int | None:
    """The place that a patch takes in the old revision."""
    subject, ancestors = part.subject, threads.ancestors(part)
    answered = [one.messages[m] for m in ancestors for one in old.history if m in one.messages]
    if not answered:
        return None
    if subject.version and subject.version < old.history[0].version:
        return None
    title = subject.title.lower()
    namesakes = [n for n, patch in old.patches.items() if n and patch.subject.lower() == title]

    if subject.number == subject.total == 1:
        assert part.patch
        if old.total == 1 or len(namesakes) != 1 or _squashes(part.patch, namesakes[0], old):
            return None
        number = namesakes[0]
    elif subject.number > old.total:
        if subject.version and subject.version > old.version:
            return None
        number = subject.number
    elif subject.total in {one.total for one in old.history}:
        number = subject.number
    else:
        return None

    if namesakes and number not in namesakes:  # The series was reordered.
        return None
    # A parent that the mailbox lacks may be a new cover letter.
    return number if part.parents[0] in threads.by_id or answered[0] == number else None


def _squashes(patch: PatchMessage, number: int, old: Revision) -> bool:
    """Whether a patch has taken in most of another one, besides the one that it replaces."""
    lines = {n: diff.parse(one.diff).lines for n, one in old.patches.items()}
    gained = diff.parse(patch.diff).lines - lines[number]
    others = (theirs - lines[number] for theirs in lines.values())
    return any(2 * len(theirs & gained) > len(theirs) for theirs in others)
