"""Digests of what lies outside a tree and can change a build: tools, files and directories."""

import contextlib
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, mounts, process, state

NOTES = "fingerprints"  # in the cache's root
HEADERS = "/**/*.h"  # After a directory, it means the names of the headers that are there.
UNSTEADY = "changed during the build"
SETTLED_NS = 2 * 10**9  # A file that is newer could change again and keep its times.
# They do not change what a tool makes, and each update of them would cost a whole build.
C_RUNTIME = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
DRIVER = re.compile(r"(.*-)?(gcc|cc|clang)(-[\d.]+)?")
DRIVEN = "cc1", "as", "ld"  # A compiler's driver finds these by itself.


@dataclass(frozen=True)
class _Note:
    """A tool's digest holds for as long as each of these paths keeps its stamp."""

    digest: str
    stamps: dict[str, str]

    def holds(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in self.stamps.items())


_notes: dict[str, _Note] = {}


def of_tool(name: str) -> str:
    """Digest a program with its libraries, and with the programs that it is a front for.

    The digest has no path or time in it, so the same tool has the same one on another machine.
    """
    if not (program := process.which(name)):
        return "missing"
    search_paths = [os.environ.get(variable, "") for variable in ("PATH", "LD_LIBRARY_PATH")]
    file = cache.root() / NOTES / (key := cache.digest(program, search_paths))
    if (note := _notes.get(key) or state.load(file, _Note)) and note.holds():
        _notes[key] = note
        return note.digest

    parts, began = _parts(Path(program)), time.time_ns()
    watched = [*map(str, parts), *filter(None, os.pathsep.join(search_paths).split(os.pathsep))]
    stamps = {path: _stamp(path) for path in watched}
    note = _Note(cache.digest(sorted(map(_content, parts))), stamps)
    if all(part.stat().st_ctime_ns < began - SETTLED_NS for part in parts):
        _notes[key] = note
        with contextlib.suppress(OSError):
            state.save(file, note)
    return note.digest


def of_input(name: str, *, read_since: int | None = None) -> str:
    """Digest a file, all that is under a directory, or a directory's HEADERS.

    A build that began at `read_since` may have read an earlier state of what has changed since.
    That is UNSTEADY, which matches no digest.
    """
    top, rows = name.removesuffix(HEADERS), []
    for path in _under(top, headers_only=top != name):
        with contextlib.suppress(OSError):
            found = path.stat() if str(path) == top else path.lstat()
            if read_since and top == name and found.st_ctime_ns > read_since:
                return UNSTEADY
            if top != name:
                rows.append((str(path), 0, ""))
            elif stat.S_ISREG(found.st_mode):
                rows.append((str(path), found.st_mode, _content(path)))
            else:
                rows.append((str(path), found.st_mode, os.path.realpath(path)))
    return cache.digest(sorted(rows))


def _under(top: str, *, headers_only: bool) -> Iterator[Path]:
    yield Path(top)
    for parent, directories, files in os.walk(top):
        if headers_only:
            directories[:] = (name for name in directories if not name.startswith("."))
            yield from (Path(parent, name) for name in files if name.endswith(".h"))
        else:
            yield from (Path(parent, name) for name in (*directories, *files))


def _parts(program: Path) -> list[Path]:
    found = [program, *_driven_by(program)]
    for one in found:
        found += (other for other in dict.fromkeys(_named_by(one)) if other not in found)
    libraries = (path for one in found for path in mounts.libraries(one))
    return list(dict.fromkeys([*found, *(p for p in libraries if not C_RUNTIME.match(p.name))]))


def _driven_by(program: Path) -> Iterator[Path]:
    for name in DRIVEN if DRIVER.fullmatch(program.name) else ():
        status, printed = process.attempt([program, f"-print-prog-name={name}"])
        if not status and (path := process.which(printed.strip())):
            yield Path(path)


def _named_by(program: Path) -> Iterator[Path]:
    """Yield the programs that a wrapper script may run: by their paths, on PATH or beside it."""
    for word in dict.fromkeys(re.findall(r"[\w./+-]+", mounts.script_text(program))):
        beside = program.resolve().parent / word.lstrip("/")
        places = process.which(word) if word[0] == "/" or "/" not in word else None, beside
        yield from (Path(at) for at in places if at and mounts.is_program(Path(at)))


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: str) -> str:
    try:
        found = os.stat(path)  # noqa: PTH116 (there are hundreds)
    except OSError:
        return "missing"
    return f"{found.st_ino},{found.st_size},{found.st_ctime_ns}"
