"""One mail: what it is, what it answers and what it brings."""

import dataclasses
import email
import email.utils
import re
from dataclasses import dataclass
from email.message import EmailMessage

import b4

from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.source.mail import git, trailers
from patchbed.source.mail.letter import Letter
from patchbed.source.mail.mailbox import Raw
from patchbed.source.mail.subject import Subject
from patchbed.source.mail.text import one_line, paragraphs

MAX_PATCHES = 500
MAX_HEADER_BYTES = 128 << 10

DIFF = re.compile(rb"^(diff --git |--- .*\n\+\+\+ )", re.MULTILINE)
REQUEST_PULL = re.compile(r"^The following changes since commit [0-9a-f]+", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Message:
    origin: str
    id: str  # `git format-patch` writes none.
    parents: tuple[str, ...]  # nearest first
    sender: str
    sent: int
    subject: Subject
    reply: bool = False
    pull_request: bool = False
    letter: Letter | None = None  # if it is a patch or a cover letter
    trailers: tuple[str, ...] = ()  # what it gives to the patch that it answers
    hearsay: tuple[str, ...] = ()  # trailers in a name other than the sender's


def parse(raw: Raw) -> Message:
    try:
        return _parse(raw)
    except CommandFailed as error:
        raise BadInput(f"git cannot read a mail in {raw.origin}: {error.stderr}") from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError, RecursionError):
        # The header parsers of Python and b4 have no error of their own.
        raise BadInput(f"a mail in {raw.origin} has a malformed header") from None


def _parse(raw: Raw) -> Message:
    mail = email.message_from_bytes(raw.content, policy=b4.emlpolicy)
    if "From" not in mail:
        raise BadInput(
            f"{raw.origin} is not mail: it has no From header. "
            "Give an mbox, a maildir, .eml files or `git format-patch` output, saved as UTF-8."
        )
    if sum(len(value) for _, value in mail.raw_items()) > MAX_HEADER_BYTES:
        limit = f"{MAX_HEADER_BYTES >> 10} KiB"
        raise BadInput(f"the headers of a mail in {raw.origin} are over the limit of {limit}")
    subject = _subject(mail.get("Subject", ""), raw)
    name, address = map(one_line, email.utils.parseaddr(mail["From"]))
    date = email.utils.parsedate_tz(mail.get("Date", ""))
    references = _ids(mail, "References") + _ids(mail, "In-Reply-To")[:1]
    message = Message(
        origin=raw.origin,
        id=next(iter(_ids(mail, "Message-ID")), ""),
        parents=tuple(reversed(references)),
        sender=address.lower(),
        sent=email.utils.mktime_tz(date) if date else 0,
        subject=subject,
        reply=subject.reply,
    )
    body = paragraphs(b4.LoreMessage.get_payload(mail, use_patch=False)[0])

    if subject.reply:  # It holds a patch only if the patch has a subject of its own.
        answer = _with_trailers(message, mail, body)
        return _with_patch(answer, raw) if re.search(r"(?m)^Subject: ", body) else answer
    if subject.number == 0:
        sent = one_line(mail.get("Date", ""))
        cover = Letter(subject.title, name, address, sent, message.id, body, tags=subject.tags)
        return dataclasses.replace(message, letter=cover)
    if not subject.announced and (subject.tagged("pull") or REQUEST_PULL.search(body)):
        return dataclasses.replace(message, pull_request=True)
    message = _with_patch(message, raw)
    return message if message.letter else _with_trailers(message, mail, body)


def _subject(line: str, raw: Raw) -> Subject:
    subject = Subject.parse(line)
    if max(subject.number, subject.total) > MAX_PATCHES:
        raise BadInput(f"a series in {raw.origin} is over the limit of {MAX_PATCHES} patches")
    return subject


def _ids(mail: EmailMessage, header: str) -> list[str]:
    """From the header as it was sent: Python's parser cuts some real ids short."""
    values = (value for key, value in mail.raw_items() if key.lower() == header.lower())
    return [one_line(id) for value in values for id in re.findall(r"<([^<>]+)>", value)]


def _with_patch(message: Message, raw: Raw) -> Message:
    info = git.mailinfo(raw.content)
    subject = _subject(info.headers.get("Subject", ""), raw)
    if subject.reply or not DIFF.search(info.diff):
        return message
    if not (message.reply or subject.numbered or subject.version):
        # A subject in the body replaces the title, but need not repeat the prefix.
        subject = dataclasses.replace(message.subject, title=subject.title)
    # An mbox adds blank lines. One stays, because it is what ends a binary diff.
    diff = info.diff.rstrip(b"\n") + b"\n\n"
    name, address, date = (info.headers.get(key, "") for key in ("Author", "Email", "Date"))
    if not address:
        raise BadInput(f"the patch {subject.title!r} in {raw.origin} has no author's address")
    patch = Letter(subject.title, name, address, date, message.id, info.message, diff, subject.tags)
    return dataclasses.replace(message, subject=subject, letter=patch)


def _with_trailers(message: Message, mail: EmailMessage, body: str) -> Message:
    own, others = trailers.given(mail["From"], body, has_diff=bool(DIFF.search(body.encode())))
    return dataclasses.replace(message, trailers=own, hearsay=others)
