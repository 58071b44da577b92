"""Reading and printing text from outside."""

import re
from pathlib import Path

from patchbed.errors import BadInput

# Control characters, bytes that were not UTF-8, and the controls of text direction.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def read_text(path: Path) -> str:
    """Read a UTF-8 file of the user's, with any line ends, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def printable(text: str) -> str:
    """Replace the characters that are not safe to show on a terminal or a page."""
    return UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)
