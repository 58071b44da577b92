"""A patch or a cover letter, decoded, and its form in a file."""

import re
from dataclasses import dataclass
from email.headerregistry import Address
from email.utils import parsedate

from patchbed.source import patch
from patchbed.source.mail import git
from patchbed.source.mail.text import one_line

LIKE_A_SEPARATOR = re.compile(rb"^From .*\d.\d\d:\d\d", re.MULTILINE)  # to `git mailsplit`


@dataclass(frozen=True)
class Letter:
    subject: str
    name: str
    address: str
    date: str
    message_id: str
    message: str
    diff: bytes = b""  # A cover letter has none.
    tags: tuple[str, ...] = ()

    @property
    def author(self) -> str:
        return f"{self.name or self.address} <{self.address}>"

    @property
    def content(self) -> tuple[str, str, bytes]:
        """What stays the same when it is sent again."""
        return self.subject, self.message, self.diff

    @property
    def trailers(self) -> list[str]:
        return [one_line(trailer) for trailer in git.trailers(self.message)]

    @property
    def base_commit(self) -> str:
        return patch.base_commit(self.diff or self.message.encode())

    def format(self, version: int, number: int, total: int) -> bytes:
        """As `git format-patch --no-encode-email-headers` would write it."""
        prefix = ["PATCH", *self.tags, *[f"v{version}"] * (version != 1), f"{number}/{total}"]
        user, _, domain = self.address.rpartition("@")
        headers = {
            "From": Address(self.name, user, domain) if user else self.author,
            "Date": parsedate(self.date) and self.date,  # git makes no commit of a bad one.
            "Subject": f"[{' '.join(prefix)}] {self.subject}",
            "Message-ID": self.message_id and f"<{self.message_id}>",
            "MIME-Version": "1.0",
            "Content-Type": "text/plain; charset=UTF-8",
            "Content-Transfer-Encoding": "8bit",
        }
        head = "".join(f"{key}: {value}\n" for key, value in headers.items() if value)
        body = (self.message and f"{self.message}\n").encode()
        if self.diff and not re.match(rb"---\s*\n", self.diff):
            body += b"---\n"
        body = LIKE_A_SEPARATOR.sub(rb">\g<0>", body + self.diff)
        return f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n{head}\n".encode() + body
