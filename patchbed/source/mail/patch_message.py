"""A decoded patch or cover letter, and the file that it is stored as."""

import re
from dataclasses import dataclass, field
from email.headerregistry import Address
from email.utils import parsedate

from patchbed.source import patch
from patchbed.source.envelope import Envelope
from patchbed.source.mail import git
from patchbed.source.mail.text import one_line

# `git mailsplit` would start a new message at such a line.
MBOX_SEPARATOR = re.compile(rb"^From .*\d.\d\d:\d\d", re.MULTILINE)


@dataclass(frozen=True)
class PatchMessage:
    subject: str
    body: str = ""  # the commit message below the subject
    diff: bytes = b""  # A cover letter has none.
    name: str = ""
    address: str = ""  # A bare diff may have no author.
    date: str = ""
    message_id: str = ""
    tags: tuple[str, ...] = ()
    envelope: Envelope | None = field(default=None, compare=False)  # It is stored apart.

    @property
    def author(self) -> str | None:
        return f"{self.name or self.address} <{self.address}>" if self.address else None

    @property
    def content(self) -> tuple[str, str, bytes]:
        """The parts that stay the same when a patch is resent."""
        return self.subject, self.body, self.diff

    @property
    def trailers(self) -> list[str]:
        return [one_line(trailer) for trailer in git.trailers(self.body)]

    @property
    def base_commit(self) -> str:
        return patch.base_commit(self.diff or self.body.encode())

    def format(self, version: int, number: int, total: int) -> bytes:
        """The file that `git format-patch --no-encode-email-headers` would write."""
        revision = [f"v{version}"] if version != 1 else []
        prefix = ["PATCH", *self.tags, *revision, f"{number}/{total}"]
        user, _, domain = self.address.rpartition("@")
        headers = {
            "From": Address(self.name, user, domain) if user else self.author,
            "Date": parsedate(self.date) and self.date,  # git refuses to commit with a bad date.
            "Subject": f"[{' '.join(prefix)}] {self.subject}",
            "Message-ID": self.message_id and f"<{self.message_id}>",
            "MIME-Version": "1.0",
            "Content-Type": "text/plain; charset=UTF-8",
            "Content-Transfer-Encoding": "8bit",
        }
        head = "".join(f"{key}: {value}\n" for key, value in headers.items() if value)
        body = (self.body and f"{self.body}\n").encode()
        if self.diff and not re.match(rb"---\s*\n", self.diff):
            body += b"---\n"
        body = MBOX_SEPARATOR.sub(rb">\g<0>", body + self.diff)
        return f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n{head}\n".encode() + body
