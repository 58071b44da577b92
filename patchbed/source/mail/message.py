"""Parsing one message: its place in a thread, and its patch, pull request or trailers."""

import dataclasses
import email
import email.utils
import re
from dataclasses import dataclass
from email.message import EmailMessage
from pathlib import PurePath

import b4

from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.source import prefixes
from patchbed.source.envelope import Envelope, Person
from patchbed.source.mail import git, pull_request, sender, trailers
from patchbed.source.mail.mailbox import MAX_PATCHES, RawMessage
from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.pull_request import PullRequest
from patchbed.source.mail.subject import Subject
from patchbed.source.mail.text import one_line, paragraphs

MAX_HEADER_BYTES = 128 << 10

DIFF = re.compile(rb"^(diff --git |--- .*\n\+\+\+ )", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Message:
    origin: str
    id: str  # `git format-patch` writes none.
    parents: tuple[str, ...]  # nearest first
    sender: str
    sent: int
    subject: Subject
    text: PatchMessage  # all of it, as a cover letter
    reply: bool = False
    pull_request: PatchMessage | None = None  # its text, if it asks for a pull
    patch: PatchMessage | None = None  # if it is a patch or a cover letter
    trailers: tuple[str, ...] = ()  # for the patch that it replies to
    foreign_trailers: tuple[str, ...] = ()  # trailers in a name other than the sender's


def parse(raw: RawMessage) -> Message:
    try:
        return _parse(raw)
    except CommandFailed as error:
        raise BadInput(f"git cannot read a mail in {raw.origin}: {error.stderr}") from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError, RecursionError):
        # The header parsers of Python and b4 have no error of their own.
        raise BadInput(f"a mail in {raw.origin} has a malformed header") from None


def unmailed_pull_request(raw: RawMessage) -> PullRequest | None:
    """The request in a file that holds the output of `git request-pull`, with no mail headers."""
    text = _without_diff(paragraphs(raw.content.decode(errors="replace")))
    if raw.is_mail or not pull_request.START.search(text):
        return None
    request = pull_request.parse(PatchMessage(PurePath(raw.origin).name, text))
    cover = dataclasses.replace(request.cover, subject=f"Pull {request.ref.removeprefix('tags/')}")
    return dataclasses.replace(request, cover=cover)


def with_one_blank_line(diff: bytes) -> bytes:
    """Drop the blank lines that an mbox adds. One stays, because it ends a binary diff."""
    return diff.rstrip(b"\n") + b"\n\n"


def _without_diff(text: str) -> str:
    """`git request-pull -p` appends the diff of the whole branch."""
    return re.split(r"(?m)^diff --git ", text, maxsplit=1)[0].rstrip()


def _parse(raw: RawMessage) -> Message:
    mail = email.message_from_bytes(raw.content, policy=b4.emlpolicy)
    if "From" not in mail:
        raise BadInput(f"{raw.origin} is not mail: it has no From header")
    if sum(len(value) for _, value in mail.raw_items()) > MAX_HEADER_BYTES:
        limit = f"{MAX_HEADER_BYTES >> 10} KiB"
        raise BadInput(f"the headers of a mail in {raw.origin} are over the limit of {limit}")
    subject = _subject(mail.get("Subject", ""), raw)
    body = paragraphs(b4.LoreMessage.get_payload(mail, use_patch=False)[0])
    author = sender.real(mail, body)
    id, sent = next(iter(_ids(mail, "Message-ID")), ""), one_line(mail.get("Date", ""))
    envelope = Envelope(author, sender.recipients(mail))
    cover = PatchMessage(subject.title, body, b"", *author, sent, id, subject.tags, envelope)
    date = email.utils.parsedate_tz(mail.get("Date", ""))
    references = _ids(mail, "References") + _ids(mail, "In-Reply-To")[:1]
    message = Message(
        origin=raw.origin,
        id=id,
        parents=tuple(reversed(references)),
        sender=author.address.lower(),
        sent=email.utils.mktime_tz(date) if date else 0,
        subject=subject,
        text=cover,
        reply=subject.reply,
    )

    text = _without_diff(body)
    has_request, has_diff = pull_request.START.search(text), DIFF.search(body.encode())
    # [PULL 3/9] with a diff is a patch, and so is a [PATCH] whose message quotes a request.
    is_patch = subject.announced and has_diff and not (has_request and subject.tagged("pull"))
    if not is_patch and (has_request or (subject.tagged("pull") and not subject.announced)):
        request = dataclasses.replace(cover, body=text, tags=())
        message = dataclasses.replace(message, pull_request=request)

    if subject.reply:  # It holds a patch only if the patch has a subject of its own.
        answer = _with_trailers(message, author)
        return _with_patch(answer, raw, mail) if re.search(r"(?m)^Subject: ", body) else answer
    if subject.number == 0:
        return dataclasses.replace(message, patch=cover)
    if message.pull_request:
        return message
    message = _with_patch(message, raw, mail)
    return message if message.patch else _with_trailers(message, author)


def _subject(line: str, raw: RawMessage) -> Subject:
    subject = Subject.parse(line)
    if max(subject.number, subject.total) > MAX_PATCHES:
        raise BadInput(f"a series in {raw.origin} is over the limit of {MAX_PATCHES} patches")
    return subject


def _ids(mail: EmailMessage, header: str) -> list[str]:
    """From the header as it was sent: Python's parser cuts some real ids short."""
    values = (value for key, value in mail.raw_items() if key.lower() == header.lower())
    return [one_line(id) for value in values for id in re.findall(r"<([^<>]+)>", value)]


def _with_patch(message: Message, raw: RawMessage, mail: EmailMessage) -> Message:
    info = git.mailinfo(raw.content)
    subject = _subject(info.headers.get("Subject", ""), raw)
    if subject.reply or not DIFF.search(info.diff):
        return message
    if not (message.reply or subject.numbered or subject.version):
        # A subject in the body replaces the title, but need not repeat the prefix.
        subject = dataclasses.replace(message.subject, title=subject.title)
    diff = with_one_blank_line(prefixes.standardize(info.diff, raw.strip, origin=raw.origin))
    name, address, date = (info.headers.get(key, "") for key in ("Author", "Email", "Date"))
    if address == sender.shown(mail).address != message.text.address:  # A list rewrote From.
        name, address = message.text.name, message.text.address
    if not address:
        raise BadInput(f"the patch {subject.title!r} in {raw.origin} has no author's address")
    envelope = message.text.envelope
    patch = PatchMessage(
        subject.title, info.message, diff, name, address, date, message.id, subject.tags, envelope
    )
    return dataclasses.replace(message, subject=subject, patch=patch)


def _with_trailers(message: Message, author: Person) -> Message:
    body = message.text.body
    own, others = trailers.given(author, body, has_diff=bool(DIFF.search(body.encode())))
    return dataclasses.replace(message, trailers=own, foreign_trailers=others)
