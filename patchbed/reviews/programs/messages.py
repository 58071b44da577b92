"""What the compilers, the linker and make printed while they built a program, as findings."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.results import Finding

# Each turns another tool's message into the form of gcc's.
FORMS = (
    (re.compile(r"(\S+\.rs:\d+:\d+): error(\[E\d+\]): (.*)"), r"\1: error: \3 \2"),
    (re.compile(r"(\S+\.y:\d+)[\d.-]*: (.*)"), r"\1: \2"),
    (re.compile(r"(\S+\.l:\d+): warning, (.*)"), r"\1: warning: \2"),
    (re.compile(r"(\S+\.l:\d+): (?!warning|error|note)(.*)"), r"\1: error: \2"),
    (re.compile(r"(\S+:\d+): \*\*\* (.*?)\.?(?:  Stop\.)?"), r"\1: error: \2"),
)
WITHOUT_PLACE = re.compile(
    r"(?:undefined reference to|multiple definition of) `[^']+'|cannot find -l[\w.+-]+"
    r"|No rule to make target '[^']+'"
)
ABSENT_HEADER = re.compile(r"fatal error: '?([^\s:']+)(?:: No such file|' file not found)")
ABSENT_FROM_HOST = re.compile(
    r"cannot find -l|[Pp]lease,? (install|check the errors)|is missing|No module named"
    r"|\*\*\* .*(too old|could not be found)|\] Error 1[23]\d\b"
)


def parse(lines: Iterable[str], folder: str, files: Collection[str]) -> list[Finding]:
    """`folder` is where make began, and `files` are the tree's."""
    lines = [_as_from_gcc(line) for line in lines]
    placed = (replace(one, file=_path(one.file, folder, files)) for one in diagnostics.parse(lines))
    others = (found[0] for line in lines if (found := WITHOUT_PLACE.search(line)))
    return list(dict.fromkeys([*placed, *map(Finding, others)]))


def blames_host(error: Finding, files: Iterable[str], line: str) -> bool:
    """Tell whether a library or a tool may be all that is missing. `line` is the error's own.

    A header that is in no tree and is named in angle brackets is taken for a library's.
    """
    if header := ABSENT_HEADER.search(error.text):
        return '"' not in line and not any(file.endswith(f"/{header[1]}") for file in files)
    return bool(ABSENT_FROM_HOST.search(error.text) or diagnostics.BROKEN_TOOL.search(error.text))


def warnings(findings: Sequence[Finding]) -> list[Finding]:
    errors = diagnostics.errors(findings)
    return [found for found in findings if found not in errors]


def _as_from_gcc(line: str) -> str:
    for pattern, form in FORMS:
        if found := pattern.fullmatch(line):
            return found.expand(form)
    return line


def _path(name: str, folder: str, files: Collection[str]) -> str:
    """A compiler's paths start from its own directory, which make may have changed."""

    def guesses() -> Iterator[str]:
        start = PurePosixPath(folder)
        yield from (os.path.normpath(at / name) for at in (start, *start.parents))
        yield from (file for file in files if file.startswith(folder) and file.endswith(f"/{name}"))

    return next((guess for guess in guesses() if guess in files), name)
