"""Turning on the options that compile some files, and some of their lines."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TypeVar

from patchbed.arch import Arch
from patchbed.errors import BadInput
from patchbed.kconfig import conditionals, fragments, solving
from patchbed.kconfig.conditionals import Branch, Config
from patchbed.kconfig.makefiles import Makefiles
from patchbed.kconfig.parsing import Kconfig
from patchbed.kconfig.solving import Changes
from patchbed.source.tree import Tree

MOST_INCLUDERS = 12  # that are tried for a header, in each place
Goal = TypeVar("Goal")
Places = Mapping[str, Sequence[int]]  # lines, by file
Ways = Mapping[str, Changes]  # by FILE or FILE:LINE
# make would take any other name for an option, a variable or several targets.
PLAIN_PATH = re.compile(r"\w[\w./+,-]*")


def parse(texts: Iterable[str], tree: Tree) -> Places:
    """Each is FILE or FILE:LINE."""
    places: dict[str, list[int]] = {}
    for text in texts:
        name, line, *_ = *re.split(r":(\d{1,9})$", text), ""
        file = str(PurePosixPath(name))
        inside = PLAIN_PATH.fullmatch(file) and ".." not in file
        if not (
            inside and file.endswith((".c", ".h", ".S")) and tree.repo.entries(tree.id, [file])
        ):
            raise BadInput(f"--reach takes a C or assembly file of the tree, and {file} is not one")
        places.setdefault(file, []).extend([int(line)] if line else [])
    return places


def find(
    tree: Tree,
    arch: Arch,
    config: Config,
    places: Places,
    options: Sequence[str],
    avoid: Set[str] = frozenset(),
) -> Ways:
    """Find what a config lacks for some places and options. The tree must be checked out."""
    return dict(_Finder(tree, arch, dict(config), list(places), avoid).ways(places, options))


@dataclass(frozen=True)
class Way:
    options: dict[str, str]  # with all that they depend on
    tristate: str  # the one that would make a module of the file, if any


def each_alone(
    tree: Tree, arch: Arch, config: Config, files: Sequence[str], options: Sequence[str]
) -> dict[str, Way]:
    """Find what a config lacks for each file and option by itself, if there is a way at all."""
    finder = _LeastFinder(tree, arch, dict(config), [])
    ways = {goal: finder.alone(goal, is_file=goal in files) for goal in (*files, *options)}
    return {goal: way for goal, way in ways.items() if way}


@dataclass
class _Finder:
    tree: Tree
    arch: Arch
    config: dict[str, str]  # with what the places so far need
    wanted: list[str]  # the files, which are the first choice for compiling a header
    avoid: Set[str] = frozenset()  # options that are not to be turned on
    answers: dict[str, str] = field(default_factory=dict)  # for Makefiles

    def ways(self, places: Places, options: Sequence[str]) -> Iterator[tuple[str, Changes]]:
        """What each needs beyond those before it, or None for no way."""
        for name in options:
            yield f"the new CONFIG_{name}", self._take(self._grant, name)
        for file, lines in places.items():
            way = self._take(self._to_file, file)
            if way is not None or not file.endswith(".h"):  # Another header may include it.
                yield file, way
            code = self._code(file)
            for branch, line in {code.get(line): line for line in reversed(lines)}.items():
                if branch and branch.ruled_out_by(self.config):
                    yield f"{file}:{line}", self._take(self._to_branch, branch)

    def _take(self, find: Callable[[Goal, Config], Changes], goal: Goal) -> Changes:
        """A driver for another platform is the last resort, which COMPILE_TEST offers."""
        for more in ({}, {"COMPILE_TEST": "y"}):
            if self.avoid.isdisjoint(more) and (way := find(goal, self.config | more)) is not None:
                self.config |= more | way
                return more | way
        return None

    @functools.cached_property
    def _kconfig(self) -> Kconfig:
        return Kconfig.of(self.tree, self.arch)

    def _grant(self, name: str, config: Config) -> Changes:
        """Built in, unless it can only be a module."""
        unwanted = {option for option in self.avoid if config.get(option, "n") == "n"}
        if name in unwanted:
            return None
        fixed = unwanted | {need for need in fragments.TO_BOOT if config.get(need) == "y"}
        ways = (solving.to_grant(name, value, self._kconfig, config, fixed) for value in "ym")
        return next((way for way in ways if way is not None), None)

    def _values(self, names: Iterable[str], config: Config) -> Changes:
        ways = {name: self._grant(name, config) for name in names}
        if None in ways.values():
            return None
        return {name: (way or {}).get(name, "y") for name, way in ways.items()}

    def _to_object(self, file: str, config: Config) -> Changes:
        possible = functools.cache(lambda name: self._grant(name, config) is not None)
        source, arch = self.tree.repo.checkout, self.arch
        makefiles = Makefiles(source, arch, config, possible, self.tree.trust, self.answers)
        names = makefiles.options_for(file)
        return None if names is None else self._values(names, config)

    def _to_branch(self, branch: Branch | None, config: Config) -> Changes:
        if not (branch and branch.ruled_out_by(config)):
            return {}
        changes = (c for c in branch.config_changes(config) if "n" not in c.values())
        return next(filter(None, (self._values(change, config) for change in changes)), None)

    def _to_file(self, file: str, config: Config) -> Changes:
        if not file.endswith(".h") and (own := self._to_object(file, config)) is not None:
            return own
        for includers in self._includers(file):
            ways = (self._through(one, file, config) for one in includers[:MOST_INCLUDERS])
            if (way := solving.fewest(ways)) is not None:
                return way
        return None

    def _through(self, includer: str, file: str, config: Config) -> Changes:
        if (way := self._to_object(includer, config)) is None:
            return None
        lines = enumerate(self._text(includer).split("\n"), start=1)
        line = next((number for number, text in lines if re.search(inclusion(file), text)), 0)
        guard = self._to_branch(self._code(includer).get(line), {**config, **way})
        return None if guard is None else way | guard

    def _includers(self, file: str) -> Iterator[list[str]]:
        """Lists of them, each of which takes longer to find than the last."""
        path, wanted = PurePosixPath(file), [name for name in self.wanted if name.endswith(".c")]
        shared = "include" in path.parts
        wider = ["**/*.c"] if shared else [f"{path.parent.parent}/**/*.c"]
        for globs in filter(None, [wanted if shared else [], [f"{path.parent}/*.c"], wider]):
            found = self.tree.repo.files_with(self.tree.id, inclusion(file), *globs)
            usable = (name for name in found if PLAIN_PATH.fullmatch(name))
            yield sorted(usable, key=lambda name: (name.count("/"), name))

    def _text(self, file: str) -> str:
        return self.tree.repo.read(self.tree.id, file)

    def _code(self, file: str) -> dict[int, Branch | None]:
        return conditionals.code_lines(file, self._text(file))


class _LeastFinder(_Finder):
    """Its ways name every option, since nothing gets a default in a least config."""

    def alone(self, goal: str, *, is_file: bool) -> Way | None:
        start = dict(self.config)
        way = self._take(self._to_object if is_file else self._grant, goal)
        self.config = start
        if way is None:
            return None
        return Way(way, next(filter(self._kconfig.is_tristate, reversed(way)), ""))

    def _values(self, names: Iterable[str], config: Config) -> Changes:
        changes: dict[str, str] = {}
        for name in names:
            if (way := self._grant(name, {**config, **changes})) is None:
                return None
            changes |= way
        return changes


def inclusion(file: str) -> str:
    """A regular expression, for both git and Python."""
    name = file.rpartition("include/")[2] if "include/" in file else PurePosixPath(file).name
    literal = re.sub(r"[.+]", r"[\g<0>]", name.removeprefix("uapi/"))
    return f'include *[<"](.*/)?{literal}[>"]'
