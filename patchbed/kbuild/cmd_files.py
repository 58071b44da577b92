"""kbuild's .NAME.cmd files, which record how each file was made, and from what."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed import gate

SAVED_COMMAND = re.compile(r"^(?:saved)?cmd_(\S+) := (.*)", re.MULTILINE)
SOURCE = re.compile(r"^source_\S+ := (.*)", re.MULTILINE)
DEPENDENCY = re.compile(r"^  (\S.*) \\$", re.MULTILINE)
INCLUDE_DIRECTORY = re.compile(r"(?<!\S)-(?:I|isystem|iquote|idirafter) ?([^\s;]+)")


@dataclass(frozen=True)
class CmdFile:
    name: str  # relative to the object tree
    text: str

    @property
    def made(self) -> str:
        """The name of the file that it is about."""
        directory, slash, last = self.name.rpartition("/")
        return f"{directory}{slash}{last[1:].removesuffix('.cmd')}"

    @property
    def command(self) -> str:
        return found[2] if (found := SAVED_COMMAND.search(self.text)) else ""

    @property
    def source(self) -> str:
        """Only what was compiled has one. kbuild then knows every file that the compiler read."""
        return found[1] if (found := SOURCE.search(self.text)) else ""

    @property
    def inputs(self) -> list[str]:
        """The source and the headers, as the compiler named them."""
        return [self.source, *DEPENDENCY.findall(self.text)] if self.source else []

    @property
    def include_directories(self) -> list[str]:
        return INCLUDE_DIRECTORY.findall(self.command)


def name_for(made: str) -> str:
    directory, slash, last = made.rpartition("/")
    return f"{directory}{slash}.{last}.cmd"


def is_cmd_file(name: str) -> bool:
    return name.endswith(".cmd") and PurePosixPath(name).name.startswith(".")


def read(objects: gate.Directory, name: str) -> CmdFile:
    return CmdFile(name, os.fsdecode(objects.read(name)) if objects.is_file(name) else "")


def read_all(objects: gate.Directory, under: str = ".", *, since: int = 0) -> Iterator[CmdFile]:
    """Yield those under a directory that were written at `since` or later."""
    for name in filter(is_cmd_file, objects.walk(under, since=since)):
        yield read(objects, name)


def remove(objects: gate.Directory, *made: str) -> None:
    """Delete files with their .cmd files, so that make has to make them again."""
    objects.remove(*made, *map(name_for, made))
