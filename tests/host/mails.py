"""Test mail: small patches and replies, and a shipped series as a list would deliver it."""

import base64
import dataclasses
import quopri
from dataclasses import dataclass
from email import message_from_string, policy
from pathlib import Path

from patchbed.progress import Progress
from patchbed.source.mail import reader

SHIPPED = sorted((Path(__file__).parents[2] / "patches/output-data/6.12").glob("*.patch"))
AUTHOR = "An Author <author@example.org>"
REVIEWER = "A Reviewer <reviewer@example.org>"
SEPARATOR = b"From mboxrd@z Thu Jan  1 00:00:00 1970\n"
ENCODERS = {"8bit": bytes, "base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


@dataclass(frozen=True)
class Mail:
    subject: str
    body: str
    id: str = "one@example.org"
    parent: str = ""
    sender: str = AUTHOR
    date: str = "Mon, 01 Jan 2024 12:00:00 +0000"
    encoding: str = "8bit"
    charset: str = "utf-8"
    headers: tuple[tuple[str, str], ...] = ()

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def reply(self, body, sender=REVIEWER):
        id = f"{sender.split()[1]}.{self.id}"
        return Mail(f"Re: {self.subject}", f"> Why.\n\n{body}\n", id, self.id, sender)

    def __bytes__(self):
        headers = {
            "From": self.sender,
            "Date": self.date,
            "Subject": self.subject,
            "Message-ID": self.id and f"<{self.id}>",
            "In-Reply-To": self.parent and f"<{self.parent}>",
            "Content-Type": f"text/plain; charset={self.charset}",
            "Content-Transfer-Encoding": self.encoding,
            **dict(self.headers),
        }
        head = "".join(f"{key}: {value}\n" for key, value in headers.items() if value)
        return f"{head}\n".encode() + ENCODERS[self.encoding](self.body.encode(self.charset))


def mbox(mails):
    return b"".join(SEPARATOR + bytes(mail) + b"\n" for mail in mails)


def patch(subject="[PATCH] Add a file", file="file", line="text", message="Why.", **headers):
    """One that adds a file of one line."""
    diff = (
        f"diff --git a/{file} b/{file}\nnew file mode 100644\n"
        f"--- /dev/null\n+++ b/{file}\n@@ -0,0 +1 @@\n+{line}\n"
    )
    return Mail(subject, f"{message}\n---\n{diff}", **headers)


def series(prefix="PATCH", total=2, day=1, title="Add files"):
    """A cover letter and its patches. Each file that they add holds the prefix."""
    date = f"{day} Jan 2024 12:00:00 +0000"
    cover = Mail(f"[{prefix} 0/{total}] {title}", "Overview.\n", f"{day}.0@example.org", date=date)
    return [cover] + [
        patch(f"[{prefix} {n}/{total}] {title}, part {n}", f"file{n}", prefix).but(
            id=f"{day}.{n}@example.org", parent=cover.id, date=date
        )
        for n in range(1, total + 1)
    ]


def shipped(version):
    mails = []
    for number, path in enumerate(SHIPPED):
        text = path.read_text()
        headers = message_from_string(text, policy=policy.default)
        mails.append(
            Mail(
                headers["Subject"].replace("[PATCH", f"[PATCH bpf-next v{version}"),
                text.partition("\n\n")[2],
                id=f"v{version}.{number}@example.org",
                parent=f"v{version}.0@example.org" if number else "",
                sender=headers["From"],
                date=headers["Date"],
            )
        )
    return mails


class Said(Progress):
    def __init__(self):
        self.text = ""

    def say(self, text):
        self.text += f"{text}\n"


def read(folder, mails, msgid=""):
    """The series in them and what was said of it, without a workspace."""
    path, said = folder / "in.mbox", Said()
    path.write_bytes(mails if isinstance(mails, bytes) else mbox(mails))
    return reader.from_path(path, said, msgid=msgid), said.text


def run(box, mails, *flags):
    return box.invoke("import", "--mail", box.write("in.mbox", mbox(mails)), *flags)


def store(box, mails, *flags):
    """Import them, and give the folder."""
    outcome = run(box, mails, "--name", "new", *flags)
    assert outcome.status == 0, outcome.err
    return box.root / "patches/new"


def refusal(box, content, *flags):
    """The message for bad mail, of which nothing may have been stored."""
    before = files(box.root / "patches", "**/*")
    path = box.write("in.mbox", content if isinstance(content, bytes) else mbox(content))
    message = box.refuses("import", "--mail", path, *flags)
    assert files(box.root / "patches", "**/*") == before
    return message


def files(folder, pattern="*"):
    paths = filter(Path.is_file, folder.glob(pattern))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
