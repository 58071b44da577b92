"""The mail in which a bot says that a patch was applied. It often carries a copy of the diff."""

import dataclasses
import re

from patchbed.progress import Progress
from patchbed.source.mail.message import Message
from patchbed.source.mail.thread import Threads

SUBJECTS = (
    r"\[(tip|git): ?\S+\] ",
    r'Applied ".*" to ',
    r'Patch ".*" (has been |was )?added to ',
    r'(FAILED|WTF): patch "',
    r".*\.patch (added to|removed from) \S+ (tree|branch)$",
)
KNOWN = re.compile("|".join(SUBJECTS), re.IGNORECASE)


def pass_over(threads: Threads, progress: Progress) -> Threads:
    """Take the patch and the trailers out of each notice. It keeps its place in the thread."""
    messages = []
    for message in threads.messages:
        if not _is_notice(message, threads):
            messages.append(message)
            continue
        if message.patch:
            progress.say(f"passing over {message.subject.line!r}: it is a notice, not a patch")
        messages.append(dataclasses.replace(message, patch=None, trailers=(), foreign_trailers=()))
    return Threads(messages)


def _is_notice(message: Message, threads: Threads) -> bool:
    """A bot that is not known gives itself away by answering a patch with a copy of it."""
    subject = message.subject
    if message.reply or subject.announced or subject.version:
        return False
    if KNOWN.match(subject.line):
        return True
    answered = threads.patch_answered_by(message)
    return bool(
        message.patch
        and answered
        and answered.sender != message.sender
        and answered.subject.title in subject.title
    )
