"""The changed lines that a build did not get through, and the options that they need."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kconfig.conditionals import Branch, code_lines
from patchbed.kconfig.parsing import Kconfig
from patchbed.reviews import kinds
from patchbed.reviews.compiling import build_files, users
from patchbed.reviews.compiling.users import User
from patchbed.source.tree import Tree

BATCH = 16  # How many users of a header are preprocessed by one make.
MAKEFILE_LIST = re.compile(r"^([\w-]+)-(?:y|objs|\$\(CONFIG_(\w+)\))\s*[:+]?=(.*)", re.MULTILINE)

Lines = Mapping[str, Sequence[int]]  # by file
Paths = set[PurePosixPath]


@dataclass(frozen=True)
class Gap:
    """Lines of one file that were not compiled, all for the same reason."""

    file: str
    lines: list[int]
    condition: str = ""  # of their #if branch. Empty if nothing used the file at all.
    turn_on: list[str] = field(default_factory=list)  # options that they need
    turn_off: list[list[str]] = field(default_factory=list)  # any one of these sets selects them
    users: list[str] = field(default_factory=list)  # the objects that include the file
    error: str = ""  # from building with the options of turn_off[0] off
    error_is_old: bool = False  # The tree before the patch has that error too.
    never_built: bool = False  # It is a deleted file, which no config that was tried builds.


def find(builder: Builder, kbuild: Kbuild, tree: Tree, wanted: Lines) -> list[Gap]:
    """Find the lines that a finished build left out. Their files must be newly checked out."""
    config, gaps = kbuild.config(), list[Gap]()
    makefiles = functools.cache(lambda: build_files.makefiles_read(builder, kbuild))

    def unused(file: str) -> Gap:
        options = [name for name in makefile_options(tree, file) if config.get(name, "n") == "n"]
        return Gap(file, list(wanted[file]), turn_on=options)

    for file, lines in wanted.items():
        if kinds.KCONFIG.matches(file):
            is_read = file in Kconfig.of(tree, kbuild.toolchain.arch).files
            gaps += [] if is_read else [Gap(file, list(lines))]
        elif kinds.MAKEFILE.matches(file):
            gaps += _unlisted(tree, file, lines, config) if file in makefiles() else [unused(file)]
        elif using := [user for user in users.of(kbuild, file) if user.fresh]:
            gaps += _dropped(kbuild, using, file, by_branch(tree, file, lines))
        else:
            gaps.append(unused(file))
    return gaps


def _dropped(
    kbuild: Kbuild, using: Sequence[User], file: str, branches: Mapping[Branch, list[int]]
) -> Iterator[Gap]:
    objects = [user.name for user in using if user.is_kernel_object]
    for branch in not_taken(kbuild, using, file, branches):
        changes = list(branch.config_changes(kbuild.config()))
        turn_off = [list(change) for change in changes if "y" not in change.values()]
        turn_on = [name for change in changes[:1] for name in change if change[name] == "y"]
        yield Gap(file, branches[branch], branch.conditions[-1], turn_on, turn_off, objects)


def _unlisted(tree: Tree, file: str, lines: Sequence[int], config: Mapping[str, str]) -> list[Gap]:
    """make reads the list of an option that is off, but would not miss an object in it."""
    text, by_option = tree.repo.read(tree.id, file), defaultdict(list)
    for line in lines:
        option = build_files.LIST_OPTION.match(build_files.statement_at(text, line))
        if option and config.get(option[1], "n") == "n":
            by_option[option[1]].append(line)
    return [Gap(file, numbers, turn_on=[name]) for name, numbers in by_option.items()]


def by_branch(tree: Tree, file: str, lines: Iterable[int]) -> dict[Branch, list[int]]:
    """Group those of the lines that are in some #if by their innermost branch."""
    code, branches = code_lines(file, tree.repo.read(tree.id, file)), defaultdict(list)
    for line in lines:
        if branch := code.get(line):
            branches[branch].append(line)
    return branches


def not_taken(
    kbuild: Kbuild, using: Sequence[User], file: str, branches: Iterable[Branch]
) -> list[Branch]:
    """Return the branches that the preprocessor drops for every user. Their macros differ."""
    config, left = kbuild.config(), list(branches)
    batches = [using[:1], *(using[start : start + BATCH] for start in range(1, len(using), BATCH))]
    for batch in batches if left else ():
        kept = users.lines_kept(kbuild, batch, file)
        left = [branch for branch in left if kept.isdisjoint(branch.lines)]
        # What the config rules out for one user, it rules out for the hundreds of others.
        if all(branch.ruled_out_by(config) for branch in left):
            break
    return left


def makefile_options(tree: Tree, file: str) -> list[str]:
    """Return the options in the Makefile lines that lead to a file's object, outermost first."""
    path = PurePosixPath(file)
    goals, options = {path.with_suffix(".dtb" if path.suffix == ".dts" else ".o")}, []
    for folder in path.parents:
        lists = list(_makefile_lists(tree, folder))
        for _ in range(2):  # The object may be a part of a module, which is in another list.
            matches = [(name, option) for name, option, members in lists if goals & members]
            options += [option for _, option in matches if option and option not in options]
            goals = goals | {folder / f"{name}.o" for name, _ in matches}
        goals = goals | {folder}
    rust = ["RUST"] if path.suffix == ".rs" else []
    return list(dict.fromkeys([*rust, *reversed(options)]))


def _makefile_lists(tree: Tree, folder: PurePosixPath) -> Iterator[tuple[str, str, Paths]]:
    """Of each line like `obj-$(CONFIG_X) += a.o b/`: the list's name, the option, the members."""
    texts = (tree.repo.read(tree.id, str(folder / name)) for name in ("Kbuild", "Makefile"))
    text = "\n".join(texts).replace("\\\n", " ")
    for name, option, members in MAKEFILE_LIST.findall(text):
        yield name, option, {folder / member for member in members.split()}
