"""Giving the patches of a revision the trailers from their replies."""

import dataclasses
from collections import defaultdict

from patchbed.progress import Progress
from patchbed.source.mail import git
from patchbed.source.mail.message import Message
from patchbed.source.mail.revision import Revision
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.thread import Threads


def with_trailers(
    chosen: Revision, revisions: list[Revision], threads: Threads, progress: Progress
) -> MailedSeries:
    """Those to the cover letter are for every patch that had been sent by then."""
    numbers = {
        part: number
        for other in revisions
        if other.version == chosen.version
        for part, number in other.messages.items()
        if other is chosen or chosen.holds(part)
    }
    replies: dict[int, list[Message]] = defaultdict(list)
    for reply in threads.messages:
        if not (reply.trailers or reply.foreign_trailers):
            continue
        if (answered := threads.patch_answered_by(reply)) in numbers:
            replies[numbers[answered]].append(reply)
            for trailer in reply.foreign_trailers:
                progress.say(
                    f"leaving out {trailer!r}: it was sent by someone else, {reply.sender}"
                )

    patches, amendments = [], chosen.amendments
    for number in sorted(chosen.patches.keys() - {0}):
        patch, late = chosen.patches[number], amendments.get(number)
        to_cover = [reply for reply in replies[0] if not late or reply.sent > late.sent]
        given = [trailer for reply in replies[number] + to_cover for trailer in reply.trailers]
        patches.append(dataclasses.replace(patch, body=git.add_trailers(patch.body, given)))
    return MailedSeries(chosen.version, chosen.patches.get(0), tuple(patches))
