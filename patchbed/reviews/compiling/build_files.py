"""Which Makefiles and Kconfig files a build reads, and which sources a changed Makefile names."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import BIN, Kbuild
from patchbed.reviews import kinds
from patchbed.reviews.patches import NOT_THE_KERNEL, Patch, in_kernel

LISTING = "patchbed-makefiles"  # in the object tree
OBJECT = re.compile(r"(?<![\w$)}/%.-])\w[\w./+-]*\.o\b")
LIST_OPTION = re.compile(r"^[\w-]+-\$\(CONFIG_(\w+)\)\s*[+:]?=")  # of obj-$(CONFIG_X) += ...
LIST = re.compile(r"[\w$()-]+-(y|m|objs|\$\(CONFIG_\w+\))\s*[+:]?=")
MOST_SOURCES = 20  # for one Makefile


def makefiles_read(builder: Builder, kbuild: Kbuild) -> set[str]:
    """Make a finished kernel again, and have each make say which Makefiles it has read."""
    kbuild.files.remove(LISTING)
    env = {"MAKEFILES": str(BIN / "listing.mk"), "PATCHBED_LISTING": str(kbuild.objects / LISTING)}
    builder.quiet().compile(kbuild.with_environment(env))
    return {os.path.relpath(name, kbuild.source) for name in kbuild.files.text(LISTING).split()}


def statement_at(text: str, number: int) -> str:
    """Return the whole of the logical line that a line of a Makefile is in."""
    lines = text.split("\n")
    start = end = min(number, len(lines)) - 1
    while start and lines[start - 1].endswith("\\"):
        start -= 1
    while lines[end].endswith("\\") and end + 1 < len(lines):
        end += 1
    return " ".join(line.removesuffix("\\") for line in lines[start : end + 1]).partition("#")[0]


def sources_named(patch: Patch) -> tuple[list[str], list[str]]:
    """Return the sources that its Makefiles' added lines name, and those of the removed lines.

    Where a change names none, as with a new flag, the first source of that Makefile stands in.
    """
    listed, unlisted = list[str](), list[str]()
    for file, before, after, removed, added in changed_makefiles(patch):
        new, old = _sources(file, after, added), _sources(file, before, removed)
        first = _sources(file, after, range(1, after.count("\n") + 1))[:1]
        listed += new or ([] if old else first)
        unlisted += (name for name in old if name not in new)
    return listed, unlisted


def directories_with_new_flags(patch: Patch) -> list[str]:
    """Return the directories whose Makefiles change in more than their lists of objects."""
    return [
        str(PurePosixPath(file).parent)
        for file, before, after, removed, added in changed_makefiles(patch)
        if any(
            (statement := statement_at(text, line).strip()) and not LIST.match(statement)
            for text, lines in ((before, removed), (after, added))
            for line in lines
        )
    ]


def changed_makefiles(patch: Patch) -> Iterator[tuple[str, str, str, list[int], list[int]]]:
    for change in patch.changes:
        file = change.path
        if file and not file.startswith(NOT_THE_KERNEL) and kinds.of(patch, file) is kinds.MAKEFILE:
            yield file, patch.read_old(change), patch.read(file), change.removed, change.added


def _sources(makefile: str, text: str, numbers: Iterable[int]) -> Sequence[str]:
    lines, directory = text.split("\n"), PurePosixPath(makefile).parent
    words = (word for n in numbers for word in OBJECT.findall(lines[n - 1].partition("#")[0]))
    names = dict.fromkeys(os.path.normpath(directory / f"{word[:-1]}c") for word in words)
    return in_kernel(list(names), ".c")[:MOST_SOURCES]
