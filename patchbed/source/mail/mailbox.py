"""Files and folders of mail, split into messages. Nothing is decoded here."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.source import quilt
from patchbed.source.quilt import PatchFile
from patchbed.source.series import PATCH_SUFFIXES

MAX_BYTES = 64 << 20
MAX_MESSAGES = 2000
MAX_PATCHES = 500

GZIP_MAGIC = b"\x1f\x8b"
SUFFIXES = (*PATCH_SUFFIXES, ".gz")
# Not every mbox escapes "From " in a body, so a separator needs a date and then a header.
SEPARATOR = re.compile(rb"^From .{0,300}\d:\d\d.{0,20} \d{4}.{0,40}\n(?=>From |[\w-]+:)", re.M)
ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
CR_ONLY = re.compile(rb"[^\r\n\0]+\r+[^\s\0][^\n]*\n?\Z")
MBOX_START = re.compile(rb"From .*(?:\d:\d\d|\n[\w-]+:)")


@dataclass(frozen=True)
class Limits:
    size: int
    messages: int
    advice: str

    def refusal(self, origin: str, limit: str) -> BadInput:
        return BadInput(f"{origin} takes the mail past the limit of {limit}. {self.advice}")


def _for_one_series() -> Limits:
    return Limits(MAX_BYTES, MAX_MESSAGES, "Save the series alone.")


@dataclass(frozen=True)
class RawMessage:
    origin: str  # the file or the URL
    content: bytes
    strip: int | None = None  # as in PatchFile

    @property
    def is_mail(self) -> bool:
        """A bare diff's description may have a From line or a Subject line, but not both."""
        head = self.content.partition(b"\n\n")[0].lower()
        names = set(re.findall(rb"^([\w-]+):", head, re.MULTILINE))
        return b"from" in names and bool(names & {b"subject", b"message-id"})


def read(path: Path, limits: Limits | None = None) -> list[RawMessage]:
    limits = limits or _for_one_series()
    try:
        files = _files(_expanded(path))
        messages = unpack(((str(f.path), _head(f.path, limits)) for f in files), limits)
    except OSError as error:
        raise BadInput(f"cannot read {error.filename or path}: {error.strerror}") from None
    levels = {str(file.path): file.strip for file in files}
    return [replace(message, strip=levels[message.origin]) for message in messages]


def is_quilt(path: Path) -> bool:
    """Whether the path is a folder with quilt's list of patches."""
    return (_expanded(path) / quilt.NAME).is_file()


def unpack(files: Iterable[tuple[str, bytes]], limits: Limits | None = None) -> list[RawMessage]:
    """Split files, each a name and its content, into messages. The limits are on their sum."""
    messages: list[RawMessage] = []
    limits = limits or _for_one_series()
    room, most = limits.size, limits.messages
    for origin, content in files:
        if content.startswith(GZIP_MAGIC) and len(content) <= room:
            content = _gunzip(origin, content, room + 1)
        room -= len(content)
        if room < 0:
            raise limits.refusal(origin, f"{limits.size >> 20} MiB")
        if CR_ONLY.match(content):
            raise BadInput(f"the lines of {origin} end in CR alone. Save it with LF or CRLF.")
        messages += (RawMessage(origin, mail) for mail in islice(_split(content, most), most + 1))
        if len(messages) > most:
            raise limits.refusal(origin, f"{most} messages")
    return messages


def _expanded(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def _files(path: Path) -> list[PatchFile]:
    if not path.is_dir():
        return [PatchFile(path)]
    if listing := quilt.read(path):
        for file in (listed := listing.files()):
            if not file.path.resolve().is_relative_to(path.resolve()):
                raise BadInput(f"{listing.path} names {file.path}, a link that leads outside")
        return listed
    if (path / "cur").is_dir() or (path / "new").is_dir():
        files = [*path.glob("cur/[!.]*"), *path.glob("new/[!.]*")]
    else:
        files = [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]
        if not files:
            raise BadInput(f"{path} is no maildir, and has no file ending in {', '.join(SUFFIXES)}")
    return list(map(PatchFile, sorted(filter(Path.is_file, files), key=_natural_order)))


def _natural_order(file: Path) -> str:
    """A sort key that puts 2.diff before 10.diff."""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), str(file).lower())


def _head(file: Path, limits: Limits) -> bytes:
    with file.open("rb") as stream:
        return stream.read(limits.size + 1)


def _gunzip(origin: str, content: bytes, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(most)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{origin} is a damaged gzip file: {error}") from None


def _split(content: bytes, most: int) -> Iterator[bytes]:
    """Split an mbox. b4 would also parse it, and `git mailsplit` cannot stop at a limit."""
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if MBOX_START.match(content):
        parts = SEPARATOR.split(content.partition(b"\n")[2], maxsplit=most)
        mails = [ESCAPED_FROM.sub(rb"\1", part).lstrip() for part in parts]
    else:
        mails = [content]
    for mail in filter(None, mails):
        # If the first line ends in CRLF, a CR was added to every line on the way.
        crlf = mail.partition(b"\n")[0].endswith(b"\r")
        yield mail.replace(b"\r\n", b"\n") if crlf else mail
