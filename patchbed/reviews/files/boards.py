"""A tree's device trees: what each includes, and what its Makefile makes of it."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.source import search
from patchbed.source.repo import LINK
from patchbed.source.tree import Tree

HEADERS = "include/dt-bindings"
SOURCES = "**/*.dts", "**/*.dtsi", "**/*.dtso"
IN_ARCH = re.compile(r"arch/[^/]+/boot/dts/.*")
# scripts/ has only test inputs, which are not meant to compile.
SOURCE = re.compile(r"(?!scripts/|Documentation/).*\.dts[io]?")
INCLUDE = re.compile(r'\s*(?:#\s*include|/include/)\s*[<"]([^>"]+)')
ASSIGNMENT = re.compile(r"^(\S+?)\s*[:+?]?=(.*)", re.MULTILINE)
TARGET = re.compile(r"(?<!\S)[\w.,+/-]+\.dtbo?(?!\S)")
# dtc gets no other flag from a series' Makefile.
FLAG = re.compile(r"(?<!\S)(-@|-Wno-\w+)(?!\S)")


@dataclass(frozen=True)
class Part:
    source: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Board:
    """One blob. It is compiled from its first part, and any other is an overlay on that."""

    name: str  # the path of the .dtb or .dtbo
    parts: tuple[Part, ...]

    @property
    def has_bindings(self) -> bool:
        """An overlay alone is not validated, and nor is test data."""
        return self.name.endswith(".dtb") and bool(IN_ARCH.fullmatch(self.name))


@dataclass
class Makefile:
    targets: dict[str, None] = field(default_factory=dict)  # in its order
    composites: dict[str, list[str]] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)  # by variable
    names_all: bool = False  # It has no wildcard, so what it does not name is not built.

    @classmethod
    def parse(cls, folder: str, text: str) -> "Makefile":
        text, found = re.sub("#.*", "", text.replace("\\\n", " ")), cls()
        for name, value in ASSIGNMENT.findall(text):
            paths = [posixpath.normpath(f"{folder}/{one}") for one in TARGET.findall(value)]
            if name.startswith("DTC_FLAGS"):
                found.flags.setdefault(name, []).extend(FLAG.findall(value))
            elif name.endswith("-dtbs"):
                found.composites.setdefault(f"{folder}/{name[:-5]}.dtb", []).extend(paths)
            elif name.startswith("dtb-"):
                found.targets |= dict.fromkeys(paths)
        found.names_all = bool(found.targets) and "$(wildcard" not in text
        return found

    def primitives(self, target: str, depth: int = 8) -> list[str]:
        """Return the blobs that a target is made of. Most are only themselves."""
        if not (depth and (parts := self.composites.get(target))):
            return [target]
        return [one for part in parts for one in self.primitives(part, depth - 1)]


class Boards:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._makefiles: dict[str, Makefile] = {}

    @functools.cached_property
    def _files(self) -> dict[str, search.Blob]:
        found = search.blobs(self.tree, "arch", HEADERS).items()
        return {name: blob for name, blob in found if IN_ARCH.match(name) or HEADERS in name}

    @functools.cached_property
    def _includes(self) -> dict[str, set[str]]:
        """For each file, all that its #include lines may mean. A link includes its target."""
        found = defaultdict(set)
        globs = *SOURCES, "arch/*/boot/dts/**/*.h", f"{HEADERS}/**"
        for line in search.containing(self.tree, ["include"], *globs):
            if name := INCLUDE.match(line.text):
                found[line.file].update(meanings(name[1], line.file))
        links = {name: blob.id for name, blob in self._files.items() if blob.mode == LINK}
        for link, target in zip(links, self.tree.repo.blobs(links.values()), strict=True):
            found[link].add(posixpath.normpath(f"{posixpath.dirname(link)}/{target}"))
        return found

    @functools.cached_property
    def _includers(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for file, names in self._includes.items():
            for name in names:
                found[name].add(file)
        return found

    def has(self, file: str) -> bool:
        if IN_ARCH.match(file):
            return file in self._files
        return bool(self.tree.repo.entries(self.tree.id, [file]))

    def makefile(self, folder: str) -> Makefile:
        if folder not in self._makefiles:
            text = self.tree.repo.read(self.tree.id, posixpath.join(folder, "Makefile"))
            self._makefiles[folder] = Makefile.parse(folder, text)
        return self._makefiles[folder]

    def users(self, file: str) -> list[str]:
        """Return a file, and those that include it. The nearest come first."""
        return _reached(self._includers, [file])

    def using(self, file: str) -> Iterator[str]:
        """Yield the names of the boards that are made from a file."""
        for source in self.users(file):
            if SOURCE.fullmatch(source) and not source.endswith(".dtsi") and self.has(source):
                yield (blob := blob_of(source))
                makefile = self.makefile(posixpath.dirname(source))
                yield from (one for one in makefile.composites if blob in makefile.primitives(one))

    def board(self, name: str) -> Board | None:
        """Return a board, if the tree has all of its sources."""
        blobs = self.makefile(posixpath.dirname(name)).primitives(name)
        sources = list(map(source_of, blobs))
        if not all(PLAIN_PATH.fullmatch(source) and self.has(source) for source in sources):
            return None
        symbols = ("-@",) if len(sources) > 1 else ()
        return Board(name, tuple(Part(one, (*self._flags(one), *symbols)) for one in sources))

    def sources(self, board: Board) -> set[str]:
        return {*_reached(self._includes, [part.source for part in board.parts])}

    def nearest(self, sources: set[str]) -> Board | None:
        """Return the board that has most of some sources, and least else."""
        shared = (one for one in sources if SOURCE.fullmatch(one))
        users = {user for one in shared for user in self.users(one) if user.endswith(".dts")}

        def distance(user: str) -> tuple[int, int, str]:
            its = {one for one in _reached(self._includes, [user]) if SOURCE.fullmatch(one)}
            return -len(its & sources), len(its), user

        boards = (self.board(blob_of(user)) for user in sorted(users, key=distance))
        return next(filter(None, boards), None)

    def _flags(self, source: str) -> list[str]:
        folder, name = posixpath.split(source)
        flags = self.makefile(folder).flags
        return [*flags.get("DTC_FLAGS", ()), *flags.get(f"DTC_FLAGS_{name.rpartition('.')[0]}", ())]


def meanings(name: str, includer: str) -> list[str]:
    """Return the files that an #include may mean: beside its file, or under include-prefixes/."""
    prefix, _, rest = name.partition("/")
    shared = f"include/{name}" if prefix == "dt-bindings" else f"arch/{prefix}/boot/dts/{rest}"
    return [posixpath.normpath(one) for one in (f"{posixpath.dirname(includer)}/{name}", shared)]


def is_input(file: str) -> bool:
    """Tell whether a device tree may be made from a file."""
    is_header = file.endswith(".h") and (IN_ARCH.match(file) or file.startswith(f"{HEADERS}/"))
    return bool(is_header or SOURCE.fullmatch(file))


def is_makefile(file: str) -> bool:
    return bool(IN_ARCH.match(file) and file.endswith("/Makefile") and PLAIN_PATH.fullmatch(file))


def blob_of(source: str) -> str:
    return re.sub(r"\.dts(o?)$", r".dtb\1", source)


def source_of(blob: str) -> str:
    return re.sub(r"\.dtb(o?)$", r".dts\1", blob)


def in_turn(groups: Iterable[Iterable[str]]) -> list[str]:
    """List the first of each group, then the second of each, and so on. Each comes once."""
    ranked = [(rank, name) for group in groups for rank, name in enumerate(group)]
    return list(dict.fromkeys(name for _, name in sorted(ranked, key=lambda pair: pair[0])))


def _reached(edges: Mapping[str, set[str]], starts: Iterable[str]) -> list[str]:
    found = list(starts)
    seen = {*found}
    for file in found:
        found += (more := sorted(edges.get(file, set()) - seen))
        seen.update(more)
    return found
