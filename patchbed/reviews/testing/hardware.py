"""Telling the code that a guest can run from a driver for hardware that it lacks."""

import functools
import re
from collections.abc import Collection
from pathlib import PurePosixPath

from patchbed.arch import ARCHES
from patchbed.kconfig import fragments
from patchbed.reviews.testing.touched import read
from patchbed.source.tree import Tree

DRIVERS = "drivers/", "sound/"
RULE = r"(?m)^\s*([\w-]+?)-(?:\$\(CONFIG_(\w+)\)|y|objs)\s*[:+]?=(?:.*\s)?{goal}(?:\s|$)"


def is_for_no_guest(file: str) -> bool:
    """Tell whether a file is for an architecture that patchbed cannot boot."""
    ours = tuple(f"arch/{arch.srcarch}/" for arch in ARCHES.values())
    return file.startswith("arch/") and not file.startswith(ours)


def can_run(tree: Tree, file: str, asked_for: Collection[str]) -> bool:
    """A driver can if guests have it anyway, or if it is among the options that tests ask for."""
    if not file.startswith(DRIVERS):
        return True
    option = _option(tree, PurePosixPath(file))
    return option == "" or option in asked_for or option in _in_every_guest()


def _option(tree: Tree, file: PurePosixPath) -> str | None:
    """Return the innermost option that builds a file, "" if it needs none, or None if unknown."""
    goal = f"{file.stem}.o"
    for folder in file.parents[:-1]:
        makefile = read(tree, f"{folder}/Makefile").replace("\\\n", " ")
        for _ in range(3):  # An object may be a part of another.
            if not (rule := re.search(RULE.format(goal=re.escape(goal)), makefile)):
                return None
            if rule[2]:
                return rule[2]
            if rule[1] == "obj":
                break
            goal = f"{rule[1]}.o"
        goal = f"{folder.name}/"
    return ""


@functools.cache
def _in_every_guest() -> set[str]:
    files = fragments.SHIPPED_CONFIG.glob("common*.config")
    return {one.name for file in files for one in fragments.read(file) if one.value == "y"}
