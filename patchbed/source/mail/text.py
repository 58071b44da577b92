"""Words from mail are a stranger's. This makes them fit for a terminal, a commit or a file name."""

import re
import unicodedata

from patchbed.files import UNPRINTABLE


def one_line(text: str) -> str:
    """Without line breaks, escape sequences or other control characters."""
    return " ".join(UNPRINTABLE.sub(" ", text).split())


def paragraphs(text: str) -> str:
    """As a commit message can hold them."""
    return text.replace("\r\n", "\n").replace("\0", "").strip("\n")


def slug(text: str, width: int = 52) -> str:
    """Lower-case ASCII words with dashes between them. There may be none."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", errors="ignore").decode()
    words = "-".join(re.findall(r"[a-z0-9]+", letters.lower()))
    return f"{words}-"[: width + 1].rpartition("-")[0] or words[:width]
