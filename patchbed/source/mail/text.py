"""Making untrusted text safe for a terminal, a commit message or a file name."""

import re
import unicodedata

from patchbed.files import UNPRINTABLE

MISREAD_BY_GIT_AM = re.compile(r"^(?=---\s|---$|diff -|Index: )|\A(?=(?:From|Subject|Date):)", re.M)


def one_line(text: str) -> str:
    """Replace line breaks, escapes and other control characters with spaces."""
    return " ".join(UNPRINTABLE.sub(" ", text).split())


def paragraphs(text: str) -> str:
    """Remove what a commit message cannot hold: NUL, CRLF and blank lines at either end."""
    return text.replace("\r\n", "\n").replace("\0", "").strip("\n")


def commit_body(text: str) -> str:
    """Indent the lines that `git am` would take for a header or for the start of the diff."""
    return MISREAD_BY_GIT_AM.sub(" ", paragraphs(text))


def slug(text: str, width: int = 52) -> str:
    """Lower-case ASCII words with dashes between them. The result may be empty."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", errors="ignore").decode()
    words = "-".join(re.findall(r"[a-z0-9]+", letters.lower()))
    return f"{words}-"[: width + 1].rpartition("-")[0] or words[:width]
