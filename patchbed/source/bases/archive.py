"""What kernel.org and Debian's archive have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from patchbed.errors import HostError
from patchbed.progress import Progress

SECONDS_WITHOUT_DATA = 60
SECONDS_TO_DOWNLOAD = 3600
MAX_TARBALL_BYTES = 1 << 30


@dataclass(frozen=True)
class Offer:
    """One tarball that an archive has."""

    pinned: str  # the name for --base that means this tarball and no other
    version: str
    download: Callable[[Path, Progress], Path]  # into an empty folder, and verified


@dataclass(frozen=True)
class Answer:
    """What an archive said when it was asked for a name."""

    offer: Offer | None = None
    others: list[str] = field(default_factory=list)  # versions that it has instead
    trouble: str = ""  # why it could not be asked, or why a part of it was not read


def too_slow(url: str) -> HostError:
    return HostError(f"the download of {url} took more than {SECONDS_TO_DOWNLOAD} s")
