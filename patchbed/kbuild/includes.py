"""The user's own files that a C source includes, found without reading the kernel's headers."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from patchbed import process

COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:[^"\\\n]|\\.)*")', re.DOTALL)
INCLUDE = re.compile(r'^\s*#\s*include(?:_next)?\s*["<]([^">\n]+)', re.MULTILINE)
TRACED = re.compile(r"^\.+ (.+)", re.MULTILINE)  # a line of `clang -H`


def of(source: Path, clang: str, flags: Sequence[str]) -> list[Path]:
    """The source, and each file that it may include.

    An untrusted header must have no say in this list. So clang runs without the kernel's
    headers, which resolves `#include MACRO`. It then misses an #include under a condition on
    their macros, so the text of each file is searched as well.
    """
    command = [clang, "--target=bpf", "-nostdinc", "-M", "-MG", "-H", *flags, str(source)]
    _, trace = process.attempt(command)  # Errors are expected, and do not stop it.
    forced = (name for flag, name in itertools.pairwise(flags) if flag == "-include")
    folders = [Path(flag.removeprefix("-I")) for flag in flags if flag.startswith("-I")]

    pending = [source, *map(Path, forced), *map(Path, TRACED.findall(trace))]
    found, searched = [], set()
    while pending:
        if not (file := pending.pop()).is_file():
            continue
        found.append(file)
        if (place := file.parent.resolve() / file.name) not in searched:
            searched.add(place)
            pending += [at / name for name in _named_in(file) for at in (file.parent, *folders)]
    return found


def _named_in(file: Path) -> list[str]:
    text = file.read_text(encoding="utf-8-sig", errors="surrogateescape").replace("\\\n", "")
    return INCLUDE.findall(COMMENT_OR_STRING.sub(lambda found: found[1] or " ", text))
