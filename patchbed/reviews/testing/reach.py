"""The definitions that a series changes in a file, and the ways by which a test can get to them."""

import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.reviews.testing.touched import Touched, is_test, read
from patchbed.source.tree import Tree
from patchbed.suites.selftests import definitions
from patchbed.suites.selftests.definitions import Definition

DECAY = 0.8  # of nearness, from a function to its only caller
LEAST_NEARNESS = 0.1
MOST_SEARCHES = 3  # of the file's directory, each for the callers of what the last one found
MOST_FILES = 8  # A function with callers in more is a library's, and they say nothing about it.


@dataclass(frozen=True)
class Step:
    """A definition that the series changes, or that uses one which is nearer to the change."""

    file: str
    definition: Definition
    nearness: float  # 1 for what is changed
    uses: str = ""  # the name of that nearer one


@dataclass(frozen=True)
class Reach:
    file: str
    offered: Sequence[Definition]  # all that the file defines
    lines: Mapping[Definition, Sequence[str]]  # that each changed definition gains or loses
    steps: Sequence[Step]  # the changed definitions first

    def names(self, *, in_file: bool = False) -> dict[str, float]:
        """Return the nearness of each name that other files can use, or code that includes it."""
        return {
            step.definition.name: step.nearness
            for step in reversed(self.steps)
            if not step.definition.is_static
            or (step.file == self.file and (in_file or self.file.endswith(".h")))
        }


@functools.lru_cache(1)
def of(touched: Touched) -> list[Reach]:
    """Return one for each of the files that tests are looked for near."""
    found = (_of_file(touched, file) for file in touched.subjects)
    return [one for one in found if one.lines or not one.file.endswith(".h")]


def _of_file(touched: Touched, file: str) -> Reach:
    old, new = (_defined(tree, file) for tree in (touched.base, touched.final))
    before, after = ({_compact(one.text): one for one in side} for side in (old, new))
    changed = [after[text] for text in after if text not in before]
    kept = {one.name for one in changed}
    changed += [one for text, one in before.items() if text not in after and one.name not in kept]

    def lines(side: Sequence[Definition], name: str) -> set[str]:
        return {line.strip() for one in side if one.name == name for line in one.text.split("\n")}

    edits = {one: sorted(lines(old, one.name) ^ lines(new, one.name)) for one in changed}
    steps = [Step(file, one, 1) for one in changed]
    return Reach(file, new or old, edits, _with_callers(touched.final, file, new, steps))


def _with_callers(
    tree: Tree, file: str, own: Sequence[Definition], steps: Sequence[Step]
) -> list[Step]:
    """Follow the names upwards: through each file, and from one file of a directory to the next."""
    found, known, searched = list(steps), {file: own}, set[str]()
    for search in range(MOST_SEARCHES + 1):
        seen = {(step.file, step.definition) for step in found}
        for step in found:
            for caller in _callers(step, known):
                if (key := (caller.file, caller.definition)) not in seen:
                    seen.add(key)
                    found.append(caller)
        public = (step.definition.name for step in found if not step.definition.is_static)
        names = sorted({*public} - searched)[:50]
        if not names or search == MOST_SEARCHES or file.endswith(".h"):
            break
        searched.update(names)
        pattern = f"[^[:alnum:]_]({'|'.join(names)})[^[:alnum:]_]"
        files = tree.repo.files_with(tree.id, pattern, f"{PurePosixPath(file).parent}/*.c")
        if len(more := [one for one in files if one not in known]) <= MOST_FILES:
            known |= {one: _defined(tree, one) for one in more if not is_test(tree, one)}
    return found


def _callers(step: Step, known: Mapping[str, Sequence[Definition]]) -> Iterator[Step]:
    name = step.definition.name
    files = [step.file] if step.definition.is_static else known
    users = [
        (file, one)
        for file in files
        for one in known[file]
        if one != step.definition and name in one.text and name in one.words
    ]
    if users and (nearness := step.nearness * DECAY / math.sqrt(len(users))) >= LEAST_NEARNESS:
        yield from (Step(file, one, nearness, name) for file, one in users)


def _defined(tree: Tree, file: str) -> list[Definition]:
    source = read(tree, file) if file.endswith((".c", ".h")) else ""
    found = (one for one in definitions.in_c(source) if one.name)
    return [one for one in found if not re.match(r"EXPORT_|MODULE_|extern ", one.text)]


def _compact(text: str) -> str:
    return "".join(text.split())
