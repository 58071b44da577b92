"""Which files MAINTAINERS puts together with a file."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase


def kin(maintainers: str, file: str) -> Iterator[list[str]]:
    """The `F:` patterns of each entry that covers the file, the most particular entry first."""
    entries = (re.findall(r"(?m)^F:\s*(\S+)", entry) for entry in maintainers.split("\n\n"))
    fitting = [(max(map(len, own)), entry) for entry in entries if (own := _covering(entry, file))]
    return (entry for _, entry in sorted(fitting, key=lambda pair: -pair[0]))


def covers(pattern: str, file: str) -> bool:
    """A pattern that names a folder covers all below it. No wildcard matches a slash."""
    wanted, parts = pattern.rstrip("/").split("/"), file.split("/")
    fits = len(wanted) == len(parts) or (len(wanted) < len(parts) and not pattern.endswith("*"))
    return fits and all(map(fnmatchcase, parts, wanted))


def _covering(entry: list[str], file: str) -> list[str]:
    return [pattern for pattern in entry if covers(pattern, file)]
