"""What a series touches, in the terms by which its tests and the nearest ones are found."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.kconfig.conditionals import without_comments
from patchbed.reviews.compiling import build_files
from patchbed.reviews.patches import Patch, in_kernel
from patchbed.source.tree import Tree

MOST_SUBJECTS = 20
CODE = ".c", ".h", ".S", ".rs"
KUNIT_SUITE = re.compile("^kunit_test_(init_section_)?suites?[(]", re.MULTILINE)  # also for git
# The kernel's style puts a function's braces, and no others, alone at the start of a line.
FUNCTION = re.compile(
    r"^(?=\w)[^;{}()#]{0,200}?\b(\w+)\([^;{}]{0,1000}\n\{\n.*?^\}", re.MULTILINE | re.DOTALL
)
NEW_OPTION = re.compile(
    r"^(?:menu)?config +(\w+)\s*\n(?:[ \t].*\n)*?[ \t]+(?:bool|tristate) +\"", re.MULTILINE
)
# These say nothing of what a file is about.
MOST_FOR_FURTHER_PATCHES = 5  # collections of selftests, or files of KUnit
EMPTY_WORDS = {
    *("base", "common", "core", "drivers", "include", "init", "kernel", "kunit", "lib", "linux"),
    *("main", "test", "tests", "util", "utils"),
}


@dataclass(frozen=True, eq=False)
class Touched:
    base: Tree
    final: Tree
    files: Sequence[str]  # all that it adds or changes
    deleted: Sequence[str]
    unlisted: Sequence[str] = ()  # the sources that it takes out of a Makefile
    commented: Sequence[str] = ()  # the files in which it changes nothing but comments
    patches: int = 1

    @classmethod
    @functools.lru_cache(4)
    def by(cls, series: Patch) -> "Touched":
        old = (change.old_path for change in series.changes if change.old_path != change.path)
        _, unlisted = build_files.sources_named(series)
        commented = [change.path for change in series.changes if series.only_comments(change)]
        deleted = list(filter(None, old))
        files = series.files, deleted, unlisted, commented
        return cls(series.before, series.after, *files, series.total)

    @property
    def in_kernel(self) -> list[str]:
        """Those of both lists that are source for the kernel."""
        return in_kernel([*self.files, *self.deleted], *CODE)

    @functools.cached_property
    def tests(self) -> list[str]:
        trees = self.final, self.base
        return [file for file in self.in_kernel if any(is_test(tree, file) for tree in trees)]

    @property
    def code(self) -> list[str]:
        return [file for file in self.in_kernel if file not in self.tests]

    @property
    def subjects(self) -> list[str]:
        """The files that tests are looked for near, with the headers last."""
        changed = (file for file in self.code if file not in self.commented)
        return sorted(changed, key=lambda file: file.endswith(".h"))[:MOST_SUBJECTS]

    def affordable(self, ranked: Iterable[str], best: Iterable[str], usual: int) -> list[str]:
        """Take the first few of some tests. A longer series also gets each file's `best`.

        Otherwise a fault that is caught in a lone patch could hide among patches to other code.
        """
        wanted = dict.fromkeys([*itertools.islice(ranked, usual), *best])
        return list(wanted)[: usual + min(self.patches - 1, MOST_FOR_FURTHER_PATCHES)]

    @property
    def new_options(self) -> list[str]:
        """Those that can be turned on by hand."""
        kconfigs = [file for file in self.files if PurePosixPath(file).name.startswith("Kconfig")]
        old, new = (
            [name for file in kconfigs for name in NEW_OPTION.findall(read(tree, file))]
            for tree in (self.base, self.final)
        )
        return [name for name in new if name not in old]

    def functions(self, file: str) -> dict[str, str]:
        """Return the text of each that it adds or changes in a file."""
        old, new = (functions(read(tree, file)) for tree in (self.base, self.final))
        return {name: text for name, text in new.items() if text != old.get(name)}


def is_test(tree: Tree, file: str) -> bool:
    """Tell whether a file of the kernel holds nothing but tests."""
    path = PurePosixPath(file)
    named = re.search("kunit|test", f"{path.parent.name}/{path.name}")
    return bool(
        {"test", "tests"} & {*path.parts} or (named and KUNIT_SUITE.search(read(tree, file)))
    )


def read(tree: Tree, file: str) -> str:
    return tree.repo.read(tree.id, file)


def functions(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for function in FUNCTION.finditer(without_comments(source)):
        found[function[1]] = found.get(function[1], "") + " ".join(function[0].split())
    return found


def function_lines(source: str) -> Iterator[tuple[str, range]]:
    """Yield the name of each function, with the numbers of its lines."""
    code = without_comments(source)
    for function in FUNCTION.finditer(code):
        first = code.count("\n", 0, function.start()) + 1
        yield function[1], range(first, first + function[0].count("\n") + 1)


def words(file: str) -> set[str]:
    """Return the words of a file's name."""
    return set(re.findall(r"[a-z0-9]{2,}", PurePosixPath(file).stem.lower())) - EMPTY_WORDS
