"""The sources that a patch can break, whether or not it touches them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.kbuild.builder import Builder
from patchbed.kconfig.reach import inclusion
from patchbed.reviews.compiling import build_files, changed_lines
from patchbed.reviews.matrix import declarations, options, ports
from patchbed.reviews.matrix.searching import search
from patchbed.reviews.patches import NOT_THE_KERNEL, Patch, in_kernel
from patchbed.source.hunks import FileChange

SOURCES = ".c", ".S"
MOST_USERS = 10  # of what a patch removes or changes
SAMPLE = 2  # users of a header that only grows
MOST_OPTIONS = 4  # whose sources are compiled


@dataclass(frozen=True)
class Affected:
    own: list[str]  # It changes them, their Makefile's line or their option.
    users: list[str]  # of the headers and symbols that it changes, the likeliest to break first
    symbols: list[str]  # whose definitions or exports it changes

    @property
    def sources(self) -> list[str]:
        return [*self.own, *self.users]


def by(patch: Patch, builder: Builder) -> Affected:
    lines = changed_lines.of(patch)
    changed = in_kernel(list(lines), *SOURCES)
    own = [*changed, *(name for file in changed for name in _including_source(patch, file))]
    own += _of_build_files(patch, builder)

    users, symbols = list[list[str]](), list[str]()
    for change in (one for one in patch.changes if not patch.only_comments(one)):
        file = change.path or change.old_path
        if in_kernel([file], ".h"):
            users.append(_header_users(patch, builder, change, lines.get(file, [])))
        elif in_kernel([change.old_path], ".c"):
            kept = sorted({*lines.get(file, [])} - {*change.added})
            symbols += declarations.global_on_lines(patch.read_old(change), change.removed)
            symbols += declarations.global_on_lines(patch.read(file), kept) if kept else []
    for file in build_files.sources_named(patch)[1]:
        text = patch.read(file)
        symbols += declarations.global_on_lines(text, range(1, text.count("\n") + 1))
    if symbols:
        users.append(_mentioning(patch, builder, map(_word, symbols), _globs("")))

    own = list(dict.fromkeys(own))
    others = [name for name in _in_turn(users) if name not in own]
    return Affected(own, others[:MOST_USERS], symbols)


def _including_source(patch: Patch, file: str) -> list[str]:
    """Some sources are only compiled as a part of a neighbour."""
    path, tree = PurePosixPath(file), patch.after
    pattern = f'include *"([.][.]?/)*{re.escape(path.name)}"'
    return in_kernel(tree.repo.files_with(tree.id, pattern, f"{path.parent}/*.c"), ".c")[:SAMPLE]


def _of_build_files(patch: Patch, builder: Builder) -> Iterator[str]:
    for file, _, text, _, added in build_files.changed_makefiles(patch):
        named = " ".join(build_files.statement_at(text, line) for line in added)
        found = options.existing(patch.after, [*options.objects(file, text, named.split())])
        # Where a change names none, as with a new flag, the first of that Makefile stands in.
        first = itertools.islice(
            options.objects(file, text, text.split()), build_files.MOST_SOURCES
        )
        yield from found[: build_files.MOST_SOURCES] or options.existing(patch.after, [*first])[:1]
    names = options.changed(patch)[:MOST_OPTIONS]
    yield from itertools.chain(*options.sources_of(builder, patch.after, names).values())


def _header_users(
    patch: Patch, builder: Builder, change: FileChange, lines: Sequence[int]
) -> list[str]:
    file = change.path or change.old_path
    old, new = patch.read_old(change), patch.read(change.path) if change.path else ""
    hidden = sorted({*lines} - {*change.added}) if change.added else []
    lost = [*declarations.on_lines(old, change.removed), *declarations.on_lines(new, hidden)]
    gained = [name for name in declarations.on_lines(new, change.added) if name not in lost]

    is_shared = "include" in PurePosixPath(file).parts
    globs = _globs("" if is_shared else str(PurePosixPath(file).parent.parent))

    def users(patterns: Iterable[str], among: Sequence[str] = globs) -> list[str]:
        found = _mentioning(patch, builder, patterns, among)
        return [name for name in found if _can_include(name, file)]

    # A short name means something else in most files, so it counts only beside a long one.
    long = [name for name in (*lost, *gained) if not is_shared or re.search(r"\w{2}_\w{3}", name)]
    found = users([*map(_word, long), inclusion(change.old_path or file)])
    if not found:  # Only other headers include it.
        headers = search(builder, patch.after, inclusion(file), ["**/*.h"])[:MOST_USERS]
        found = users(inclusion(one.file) for one in headers)
    if short := [name for name in lost if name not in long]:
        found = [*_in_turn([found, users(map(_word, short), found[:500])])] if found else []
    return found[: MOST_USERS if lost or change.path != change.old_path else SAMPLE]


def _mentioning(
    patch: Patch, builder: Builder, patterns: Iterable[str], globs: Sequence[str]
) -> list[str]:
    """Return the sources that match, taking the patterns in turn, from the rarest on."""
    if not (pattern := "|".join(list(dict.fromkeys(patterns))[:100])):
        return []
    files = defaultdict[str, set[str]](set)
    for match in search(builder, patch.after, pattern, globs):
        if not match.file.startswith(NOT_THE_KERNEL):
            files[match.text].add(match.file)

    def likeliest_first(names: set[str]) -> list[str]:
        """A file that the patch does not touch may have been forgotten."""
        return sorted(
            names, key=lambda n: (n in touched, bool(ports.srcarch_of(n)), n.count("/"), n)
        )

    touched = {*patch.files}
    return list(_in_turn(map(likeliest_first, sorted(files.values(), key=len))))


def _in_turn(lists: Iterable[Sequence[str]]) -> Iterable[str]:
    return dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*lists))))


def _can_include(source: str, header: str) -> bool:
    return not ports.srcarch_of(header) or ports.srcarch_of(source) in (
        "",
        ports.srcarch_of(header),
    )


def _word(name: str) -> str:
    return rf"\b{name}\b"


def _globs(folder: str) -> list[str]:
    return [str(PurePosixPath(folder, f"**/*{suffix}")) for suffix in SOURCES]
