"""The part of a patch that one of the checks of programs must get a compiler through."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.kconfig.conditionals import Branch
from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import kinds
from patchbed.reviews.compiling import changed_lines, gaps
from patchbed.reviews.patches import Patch
from patchbed.suites.selftests.builder import SELFTESTS

SOURCES = ".c", ".cc", ".cpp", ".S"
PREPROCESSED = *SOURCES, ".h"


@dataclass(frozen=True, eq=False)
class Changes:
    patch: Patch
    check: str

    @functools.cached_property
    def files(self) -> list[str]:
        patch = self.patch
        return [file for file in patch.files if kinds.program_check(patch, file) == self.check]

    @functools.cached_property
    def gone(self) -> list[str]:
        """The files that it deletes or renames, which something may still need."""
        old = (one.old_path for one in self.patch.changes if one.old_path not in ("", one.path))
        return [file for file in old if kinds.program_check_by_name(file) == self.check]

    @functools.cached_property
    def branches(self) -> dict[str, dict[Branch, list[int]]]:
        """By file, the changed lines that are in some #if."""
        patch = self.patch
        return {
            one.path: gaps.by_branch(
                patch.after, one.path, sorted({*changed_lines.of_code(patch, one)})
            )
            for one in patch.changes
            if one.path in self.files and one.path.endswith(PREPROCESSED)
        }

    @functools.cached_property
    def tree(self) -> Set[str]:
        """All the files that it leaves in the tree."""
        after = self.patch.after
        return frozenset(after.repo.list_files(after.id))

    @functools.cached_property
    def of_tools(self) -> list[str]:
        """Those under tools/, without the selftests."""
        inside = (file for file in self.tree if file.startswith("tools/"))
        return [file for file in inside if not file.startswith(SELFTESTS)]

    def added_text(self, file: str) -> str:
        lines = enumerate(self.patch.read(file).split("\n"), start=1)
        return "\n".join(line for number, line in lines if (file, number) in self.patch.added)

    def removed_text(self, file: str) -> str:
        change = next(one for one in self.patch.changes if file in (one.path, one.old_path))
        lines = self.patch.read_old(change).split("\n")
        return "\n".join(lines[number - 1] for number in change.removed)

    def having(self, patterns: Iterable[str], *globs: str) -> list[str]:
        """Return the files in which git finds any of some extended regular expressions."""
        after, pattern = self.patch.after, "|".join(patterns)
        return plain(after.repo.files_with(after.id, pattern, *globs)) if pattern else []


def plain(files: Iterable[str]) -> list[str]:
    """Pick the names that are safe on make's command line."""
    return list(filter(PLAIN_PATH.fullmatch, files))


def folders_of(file: str) -> Iterator[str]:
    """Yield the directories that a file is in, from the innermost, without the top."""
    return (str(folder) for folder in PurePosixPath(file).parents[:-1])


def inclusions(files: Sequence[str]) -> list[str]:
    """Return patterns for the lines that include some files."""
    names = (re.sub(r".*include/(uapi/)?|.*/", "", file, count=1) for file in files)
    return [f'include *[<"](.*/)?{literal(name)}[>"]' for name in names]


def literal(text: str) -> str:
    return re.sub(r"[.+]", r"[\g<0>]", text)
