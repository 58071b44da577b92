"""One patch, decoded as `git am` would, and applying it to an index."""

import codecs
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.source import limits, prefixes, stable
from patchbed.source.quilt import PatchFile
from patchbed.source.repo import Repo

MAX_PATCH_BYTES = 64 << 20
MAX_MAILS = 2000  # in one file
MBOX_LINE = re.compile(rb"^From .{0,300}\d:\d\d", re.MULTILINE)
FILE_HEADER = re.compile(rb"^(?:diff --git|\+\+\+) .*", re.MULTILINE)


class Conflict(BadInput):
    """A patch does not apply."""

    def __init__(self, problem: str, places: Sequence[str], ending: str = "") -> None:
        lines = [problem, *(f"  {place}" for place in places), *([ending] if ending else [])]
        super().__init__("\n".join(lines))
        self.problem, self.places = problem, places


@dataclass(frozen=True)
class Patch:
    path: Path
    mail: bytes  # the whole file, unless that holds several mails
    subject: str
    body: bytes
    author: str
    email: str
    date: str
    diff: bytes  # from the "---" line on, with a/ and b/ before its paths
    written_diff: bytes  # the same, with the prefixes that the file has

    @property
    def has_diff(self) -> bool:
        """A cover letter or a reply has none, even if it has a "---" line."""
        return bool(FILE_HEADER.search(self.diff))

    def header(self, name: str) -> str:
        """Return a header of its mail on one line, with any encoded words as they are."""
        head = tidy(self.mail).replace(b"\r\n", b"\n").partition(b"\n\n")[0]
        found = re.search(rf"(?im)^{name}:(.*(?:\n[ \t].*)*)", head.decode(errors="replace"))
        return " ".join(found[1].split()) if found else ""

    @property
    def message(self) -> bytes:
        return (self.subject.encode(errors="surrogateescape") + b"\n\n" + self.body).strip() + b"\n"


def content(path: Path) -> bytes:
    return tidy(limits.read(path, MAX_PATCH_BYTES))


def tidy(saved: bytes) -> bytes:
    """Return a mail without what an editor may have added at its start, or taken from its end."""
    mail = saved.removeprefix(codecs.BOM_UTF8).lstrip()
    return mail if mail.endswith(b"\n") else mail + b"\n"


def has_crlf(diff: bytes) -> bool:
    """Whether a mailer or an editor added a CR to every line.

    The line that names a file tells. If that has no CR, any other belongs to the patched file.
    """
    return bool((header := FILE_HEADER.search(diff)) and header[0].endswith(b"\r"))


def base_commit(text: bytes) -> str:
    """Return the commit on the line that `git format-patch --base` adds, or else ""."""
    line = re.search(rb"^base-commit: *([0-9a-f]{7,64})\s*$", text, re.MULTILINE | re.IGNORECASE)
    return line[1].decode().lower() if line else ""


def read(repo: Repo, file: PatchFile) -> list[Patch]:
    """Return the messages in a file that have a diff."""
    if not (patches := [one for one in messages(repo, file.path, file.strip) if one.has_diff]):
        raise no_diff(file.path)
    return patches


def no_diff(path: Path) -> BadInput:
    return BadInput(f"{path} holds no diff. Is it `git format-patch` output, saved as UTF-8?")


def messages(repo: Repo, path: Path, strip: int | None = None) -> list[Patch]:
    """Return every mail in a file, with a diff or not. A bare diff's subject is the file's name."""
    patches, saved = [], content(path)
    if len(MBOX_LINE.findall(saved)) > MAX_MAILS:
        raise BadInput(f"{path} is over the limit of {MAX_MAILS} mails")
    crlf = saved.partition(b"\n")[0].endswith(b"\r")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            repo.git("mailsplit", "-b", "--keep-cr", f"-o{folder}", stdin=saved)
            parts = sorted(folder.iterdir())
            for message in parts:
                mail = message.read_bytes()
                plain = mail.replace(b"\r\n", b"\n") if crlf else mail
                headers, body, diff = _mailinfo(repo, plain, folder)
                if original := stable.mail_below_notice(body):
                    authors_headers, body, _ = _mailinfo(repo, original, folder)
                    headers |= authors_headers
                patches.append(
                    Patch(
                        path,
                        mail=mail if len(parts) > 1 else path.read_bytes(),
                        subject=headers.get("Subject") or path.stem,
                        body=body,
                        author=headers.get("Author") or "Unknown",
                        email=headers.get("Email") or "unknown@invalid",
                        date=headers.get("Date") or "@0 +0000",
                        diff=prefixes.standardize(diff, strip, origin=path),
                        written_diff=diff,
                    )
                )
        except CommandFailed as error:
            raise BadInput(f"{path} cannot be read as a patch: {error.stderr}") from None
    return patches


def _mailinfo(repo: Repo, mail: bytes, scratch: Path) -> tuple[dict[str, str], bytes, bytes]:
    """Split a mail into its headers, its commit message and its diff."""
    body, diff = scratch / "body", scratch / "diff"
    info = repo.git("mailinfo", "--quoted-cr=nowarn", "--no-scissors", body, diff, stdin=mail)
    change = diff.read_bytes()
    return (
        dict(re.findall(r"^(\w+): (.*)", info, re.MULTILINE)),
        body.read_bytes().replace(b"\r\n", b"\n"),
        change.replace(b"\r\n", b"\n") if has_crlf(change) else change,
    )


def paths(repo: Repo, diff: bytes) -> set[str]:
    """Return the files that `git apply` would read or write. A corrupt diff has none."""
    found = set[str]()
    with suppress(CommandFailed):
        for options in (), ("--reverse",):  # Each gives one name of a file that is moved or copied.
            rows = repo.git("apply", "--numstat", "-z", *options, stdin=diff).split("\0")[:-1]
            found.update(row.split("\t", 2)[2] for row in rows)
    return found


def apply(
    repo: Repo, diff: bytes, *, name: object, onto: str, index: str | Path = "scratch"
) -> None:
    """Apply a diff to an index. git refuses paths that lead out of the tree."""
    try:
        repo.git("apply", "--cached", "--whitespace=nowarn", stdin=diff, index=index)
    except CommandFailed as error:
        if error.returncode < 0:  # It crashed, which says nothing of the patch.
            raise
        hunks = _conflicts(diff.decode(errors="replace"), error.stderr)
        raise Conflict(f"{name} does not apply to {onto}", hunks) from None


def _conflicts(diff: str, complaint: str) -> list[str]:
    """Name the hunks that git knows only by their first line."""
    failed = re.findall(r"patch failed: (.+):(\d+)$", complaint, re.MULTILINE)
    lines, file, number = [], "", 0
    for line in diff.splitlines():
        if header := re.match(r"--- [^/]+/([^\t]+)", line):
            file, number = header[1], 0
        elif hunk := re.match(r"@@ -(\d+)", line):
            number += 1
            if (file, hunk[1]) in failed:
                lines.append(f"{file}, hunk #{number}: {line}")
    return lines or complaint.splitlines()
