"""Putting a commit's changes into the mail that it came from, and keeping the rest of that mail."""

import email
import email.policy
import re
from collections.abc import Collection, Sequence

from patchbed.errors import BadInput
from patchbed.source import diff, patch, stable
from patchbed.source.patch import Patch
from patchbed.workspace import PROGRAM

MBOX_LINE = b"From " + b"0" * 40 + b" Mon Sep 17 00:00:00 2001\n"
HEADERS = re.compile(rb"\A(From .*\n)?((?:[\w-]+:.*\n(?:[ \t].*\n)*)+)")
HEADER = re.compile(rb"[\w-]+:.*\n(?:[ \t].*\n)*")
IN_BODY_HEADERS = re.compile(rb"\A\n*((?:(?:From|Date|Subject): .*\n(?:[ \t].*\n)*)+)")
MIME = (b"mime-version", b"content-type", b"content-transfer-encoding")
PLAIN_TEXT = [
    b"MIME-Version: 1.0\n",
    b"Content-Type: text/plain; charset=UTF-8\n",
    b"Content-Transfer-Encoding: 8bit\n",
]
TAGS = re.compile(r"(?:\s*\[[^]]*\])*")
SUBJECT_TAGS = re.compile(rb"^(Subject:)((?:\s*\[[^]\n]*\])+)", re.MULTILINE | re.IGNORECASE)
BASE_LINES = re.compile(
    rb"^(?:base-commit|prerequisite-[\w-]+): .*\n", re.MULTILINE | re.IGNORECASE
)


def tags(mail: bytes) -> bytes:
    """What precedes the title in the subject, such as "[PATCH bpf-next v2 1/3] "."""
    subject = email.message_from_bytes(_with_lf(mail), policy=email.policy.default)["Subject"]
    found = TAGS.match(str(subject or ""))
    return f"{found[0].strip()} ".encode() if found and found[0] else b""


def fresh(new: Patch, prefix: bytes) -> bytes:
    """The mail for a commit that no patch had. `new` is `git format-patch` output without tags."""
    return new.mail.replace(b"\nSubject: ", b"\nSubject: " + prefix, 1)


def updated(old: Patch, new: Patch, changed: Collection[str], squashed: Sequence[Patch]) -> bytes:
    """The old mail with the new diff, and the `changed` ones of From, Date, Subject and body."""
    mail, was, now = _with_lf(old.mail), diff.parse(old.diff), diff.parse(new.diff)
    if not changed and not squashed and mail.endswith(old.written_diff):  # An encoded one does not.
        top, preface = mail.removesuffix(old.written_diff), was.with_diffstat(now.diffstat)
    else:
        top = _headers_and_message(old, new, changed, squashed)
        notes = b"".join(diff.parse(one.diff).notes for one in (old, *squashed))
        preface = b"---\n" + notes + now.preface.removeprefix(b"---\n")
    return with_line_ends_of(old.mail, top + preface + now.text + was.trailer)


def numbered(mail: bytes, number: int, total: int) -> bytes:
    """The mail with n/N in its subject."""
    place = f"{number:0{len(str(total))}}/{total}".encode()

    def renumber(subject: re.Match[bytes]) -> bytes:
        text, found = re.subn(rb"\b\d+/\d+(?=[ ,\]])", place, subject[2], count=1)
        if not found and total > 1:
            text = text.removesuffix(b"]") + b" " + place + b"]"
        return subject[1] + text

    return SUBJECT_TAGS.sub(renumber, mail, count=1)


def base_lines(one: Patch) -> bytes:
    """The base-commit and prerequisite lines, which describe the whole series."""
    return b"".join(BASE_LINES.findall(diff.parse(one.diff).trailer))


def with_base_lines(one: Patch, lines: bytes) -> bytes:
    """A patch's mail with those lines after its diff. The mail must not be encoded."""
    trailer = diff.parse(one.diff).trailer
    mail = _with_lf(one.mail).removesuffix(trailer) + b"\n" + lines + trailer
    return with_line_ends_of(one.mail, mail)


def with_base_commit(text: bytes, commit: str) -> bytes:
    if (old := patch.base_commit(text)) and not commit.startswith(old):
        return re.sub(rb"(?im)^(base-commit: *)" + old.encode(), rb"\g<1>" + commit.encode(), text)
    return text


def mbox(mails: Sequence[bytes]) -> bytes:
    """One file for several mails. git takes the line ends of the first to hold for all."""
    if len(mails) == 1:
        return mails[0]
    plain = (_with_lf(mail) for mail in mails)
    whole = b"".join(mail if mail.startswith(b"From ") else MBOX_LINE + mail for mail in plain)
    return with_line_ends_of(mails[0], whole)


def with_line_ends_of(model: bytes, mail: bytes) -> bytes:
    return mail.replace(b"\n", b"\r\n") if _has_crlf(model) else mail


def _has_crlf(mail: bytes) -> bool:
    return mail.lstrip().partition(b"\n")[0].endswith(b"\r")


def _with_lf(mail: bytes) -> bytes:
    mail = patch.tidy(mail)
    return mail.replace(b"\r\n", b"\n") if _has_crlf(mail) else mail


def _headers_and_message(
    old: Patch, new: Patch, changed: Collection[str], squashed: Sequence[Patch]
) -> bytes:
    first_line, headers = _headers(old.mail)
    notice, in_body = _top_of_body(old)
    for header in _headers(fresh(new, tags(old.mail) if headers else b"[PATCH] "))[1]:
        name = _name(header)
        # Someone who sends another's patch names the author at the top of the body.
        block = in_body if name in map(_name, in_body) else headers
        if name not in map(_name, block):
            block.append(header)
        elif name.decode().title() in changed:
            block[:] = [header if _name(line) == name else line for line in block]
    for header in (header for one in squashed for header in _headers(one.mail)[1]):
        if _name(header) in (b"to", b"cc") and header not in headers:
            headers.append(header)

    message = notice + b"".join([*in_body, b"\n"] if in_body else []) + new.body
    if not (message + old.diff + new.diff).isascii() or set(MIME) & set(map(_name, headers)):
        headers = [header for header in headers if _name(header) not in MIME] + PLAIN_TEXT
    return b"".join([first_line, *headers, b"\n", message])


def _headers(mail: bytes) -> tuple[bytes, list[bytes]]:
    """The mbox line, and each header as it is written."""
    found = HEADERS.match(_with_lf(mail))
    return (found[1] or b"", HEADER.findall(found[2])) if found else (MBOX_LINE, [])


def _name(header: bytes) -> bytes:
    return header.partition(b":")[0].lower()


def _top_of_body(old: Patch) -> tuple[bytes, list[bytes]]:
    """Return a stable tree's notice, if the body starts with one, and the headers in the body."""
    parts = [
        one for one in email.message_from_bytes(_with_lf(old.mail)).walk() if not one.is_multipart()
    ]
    if attached := [one for one in parts if one.get_content_maintype() != "text"]:
        raise BadInput(
            f'"{old.subject}" in {old.path} has an attachment ({attached[0].get_content_type()}) '
            f"that rewriting it would lose. Remove that, and run: {PROGRAM} export --force"
        )
    payload = parts[0].get_payload(decode=True)
    body = payload.replace(b"\r\n", b"\n") if isinstance(payload, bytes) else b""
    notice = found[0] if (found := stable.NOTICE.match(body)) else b""
    if notice:  # What follows it has many forms, so the headers are written anew.
        lines = [b"From:", f"Date: {old.date}\n".encode(), b"Subject: %s\n" % old.subject.encode()]
    else:
        lines = HEADER.findall(found[1]) if (found := IN_BODY_HEADERS.match(body)) else []
    # The new mail is UTF-8, and git has already converted the author's name.
    author = f"From: {old.author} <{old.email}>\n".encode(errors="surrogateescape")
    return notice, [
        author if _name(line) == b"from" and (notice or not line.isascii()) else line
        for line in lines
    ]
