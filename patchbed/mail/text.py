"""Words from mail are a stranger's. This makes them fit for a terminal or a file name."""

import re
import unicodedata


def one_line(text: str) -> str:
    """Without line breaks, escape sequences or other control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())


def slug(text: str, width: int = 52) -> str:
    """Lower-case ASCII words with dashes between them. There may be none."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", errors="ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", letters.lower()))[:width].rstrip("-")
