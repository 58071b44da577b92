"""The options whose Kconfig entries a patch changes, and the sources that each one builds."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from patchbed.kbuild.builder import Builder
from patchbed.kconfig import parsing
from patchbed.reviews import kinds
from patchbed.reviews.compiling import build_files
from patchbed.reviews.matrix.searching import search
from patchbed.reviews.patches import Patch, in_kernel
from patchbed.source.tree import Tree

MAKEFILES = "**/Makefile", "**/Kbuild"
KCONFIGS = ("**/Kconfig*",)
MOST_SOURCES = 6  # of one option


def changed(patch: Patch) -> list[str]:
    """Return those whose entries are new or differ, in more than their prompt and help."""
    old, new = dict[str, list[str]](), dict[str, list[str]]()
    for change in patch.changes:
        if kinds.KCONFIG.matches(change.path or change.old_path):
            old |= _entries(patch.read_old(change))
            new |= _entries(patch.read(change.path) if change.path else "")
    return [name for name in new if new[name] != old.get(name)]


def selecting(builder: Builder, tree: Tree, names: Sequence[str]) -> list[str]:
    """Return the options that select any of these."""
    selects = rf"select ({'|'.join(names)})\b"
    files = dict.fromkeys(one.file for one in search(builder, tree, selects, KCONFIGS))
    return [
        name
        for file in list(files)[:20]
        for name, statements in _entries(tree.repo.read(tree.id, file)).items()
        if any(re.match(selects, statement) for statement in statements)
    ]


def sources_of(builder: Builder, tree: Tree, names: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each option, the first sources that the Makefiles list under it."""
    goals = defaultdict[str, list[str]](list)
    pattern = rf"^[\w-]+-\$\(CONFIG_({'|'.join(names)})\)"
    for match in search(builder, tree, pattern, MAKEFILES) if names else ():
        text = tree.repo.read(tree.id, match.file)
        words = build_files.statement_at(text, match.line).partition("=")[2].split()
        goals[match.text.partition("CONFIG_")[2][:-1]] += objects(match.file, text, words)
    return {name: existing(tree, found)[:MOST_SOURCES] for name, found in goals.items()}


def objects(makefile: str, text: str, words: Sequence[str]) -> Iterator[str]:
    """Yield the objects that some words of a Makefile stand for: a module stands for its parts."""
    lists = re.findall(r"(?m)^([\w-]+)-(?:y|objs|\$\(\w+\))\s*[:+]?=(.*)", text.replace("\\\n", ""))
    for word in filter(build_files.OBJECT.fullmatch, words):
        parts = [part for name, more in lists if f"{name}.o" == word for part in more.split()]
        for part in filter(build_files.OBJECT.fullmatch, parts or [word]):
            yield os.path.normpath(PurePosixPath(makefile).parent / part)


def existing(tree: Tree, objects: Sequence[str]) -> list[str]:
    """Return the sources that the tree has for some objects."""
    names = in_kernel([name[:-1] + suffix for name in objects for suffix in "cS"], ".c", ".S")
    found = tree.repo.entries(tree.id, names) if names else {}
    return [name for name in dict.fromkeys(names) if name in found]


def _entries(text: str) -> dict[str, list[str]]:
    """Return the statements of each option in a file, with those of the blocks around it."""
    found, blocks = defaultdict[str, list[str]](list), list[list[str]]()
    current: list[str] = []
    for _, keyword, rest in parsing.statements(text):
        if keyword in ("config", "menuconfig"):
            current = found[rest]
            current += [statement for block in blocks for statement in block]
        elif keyword in ("if", "menu", "choice"):
            blocks.append(current := [rest] if keyword == "if" else [])
        elif keyword in ("endif", "endmenu", "endchoice", "comment", "source"):
            current, blocks = [], blocks[:-1] if keyword.startswith("end") else blocks
        elif keyword in (*parsing.TYPES, "prompt"):
            current.append(" ".join([keyword, re.sub(r'".*"', "prompt", rest)]))
        elif keyword != "help":
            current.append(f"{keyword} {rest}")
    return {name: statements for name, statements in found.items() if re.fullmatch(r"\w+", name)}
