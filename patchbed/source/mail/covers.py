"""Finding the cover letters that are not numbered 0/N, such as `[PATCHSET v2]`."""

import dataclasses
import re
from collections import defaultdict

from patchbed.source.mail.message import Message
from patchbed.source.mail.thread import Threads

DIFFSTAT = re.compile(r"^ *\d+ files? changed", re.MULTILINE)


def number(threads: Threads) -> Threads:
    """Give each such letter the number 0, and the total of the patches below it."""
    below: dict[str, list[Message]] = defaultdict(list)
    for message in threads.messages:
        if message.patch and message.patch.diff and message.parents and not message.reply:
            below[message.parents[0]].append(message)
    return Threads(_numbered(message, below[message.id]) for message in threads.messages)


def _numbered(message: Message, patches: list[Message]) -> Message:
    if not (first := next((patch for patch in patches if _introduces(message, patch)), None)):
        return message
    version = first.subject.version or message.subject.version
    subject = dataclasses.replace(
        message.subject, version=version, number=0, total=first.subject.total
    )
    return dataclasses.replace(
        message, subject=subject, patch=message.text, trailers=(), foreign_trailers=()
    )


def _introduces(message: Message, patch: Message) -> bool:
    """Whether a message is the cover letter of a patch that replies to it."""
    ours, theirs = message.subject, patch.subject
    if message.reply or message.pull_request or message.sender != patch.sender or not ours.number:
        return False
    if ours.version and theirs.version and ours.version != theirs.version:
        return False
    if ours.patchset:  # Its own counter counts sets. A diff in it is one between versions.
        return not message.patch or theirs.numbered
    if message.patch or theirs.number != 1 or ours.title == theirs.title:
        return False
    if DIFFSTAT.search(message.text.body) or message.text.base_commit:
        return True
    # Otherwise it may be a bug report, with its fix below it.
    return theirs.total > 1 and (ours.announced or ours.tagged("rfc"))
