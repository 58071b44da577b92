"""Files and folders of mail, split into messages. Bytes stay as they were sent."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.source.series import PATCH_SUFFIXES

MAX_BYTES = 64 << 20
MAX_MESSAGES = 2000

GZIP_MAGIC = b"\x1f\x8b"
SUFFIXES = (*PATCH_SUFFIXES, ".gz")
# Not every mbox escapes "From " in a body, so it takes a date and then a header to begin a mail.
SEPARATOR = re.compile(rb"^From .{0,300}\d:\d\d.{0,20} \d{4}.{0,40}\n(?=>From |[\w-]+:)", re.M)
ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


@dataclass(frozen=True)
class Raw:
    origin: str  # the file or the URL
    content: bytes


def read(path: Path) -> list[Raw]:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)
    try:
        return unpack((str(file), _head(file)) for file in _files(path))
    except OSError as error:
        raise BadInput(f"cannot read {error.filename or path}: {error.strerror}") from None


def unpack(files: Iterable[tuple[str, bytes]]) -> list[Raw]:
    """The messages in some named files, which share the limits."""
    messages: list[Raw] = []
    room = MAX_BYTES
    for origin, content in files:
        if content.startswith(GZIP_MAGIC) and len(content) <= room:
            content = _gunzip(origin, content, room + 1)
        room -= len(content)
        if room < 0:
            raise _too_much(origin, f"{MAX_BYTES >> 20} MiB")
        if b"\r" in content.partition(b"\n")[0].rstrip() and content.startswith(b"From"):
            raise BadInput(f"the lines of {origin} end in CR alone. Save it with LF or CRLF.")
        messages += (Raw(origin, mail) for mail in islice(_split(content), MAX_MESSAGES + 1))
        if len(messages) > MAX_MESSAGES:
            raise _too_much(origin, f"{MAX_MESSAGES} messages")
    return messages


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "cur").is_dir() or (path / "new").is_dir():
        files = [*path.glob("cur/[!.]*"), *path.glob("new/[!.]*")]
    else:
        files = [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]
        if not files:
            raise BadInput(f"{path} is no maildir, and has no file ending in {', '.join(SUFFIXES)}")
    return sorted(filter(Path.is_file, files))


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_BYTES + 1)


def _gunzip(origin: str, content: bytes, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(most)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{origin} is a damaged gzip file: {error}") from None


def _split(content: bytes) -> Iterator[bytes]:
    """b4's splitter parses what it splits, and `git mailsplit` cannot stop at a limit."""
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if content.startswith(b"From "):
        parts = SEPARATOR.split(content.partition(b"\n")[2], maxsplit=MAX_MESSAGES)
        mails = [ESCAPED_FROM.sub(rb"\1", part).lstrip() for part in parts]
    else:
        mails = [content]
    for mail in filter(None, mails):
        # Where even a header ends in CRLF, one CR on each line is the transport's.
        crlf = mail.partition(b"\n")[0].endswith(b"\r")
        yield mail.replace(b"\r\n", b"\n") if crlf else mail


def _too_much(origin: str, limit: str) -> BadInput:
    return BadInput(f"{origin} takes the mail past the limit of {limit}. Save the series alone.")
