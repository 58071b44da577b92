"""The code that a patch adds and a build did not compile, and the options that it needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from patchbed.kbuild.kbuild import Kbuild
from patchbed.kconfig.conditionals import Branch, code_lines, without_comments
from patchbed.source import commits
from patchbed.source.tree import Tree
from patchbed.suites.selftests.collection import collection_of
from patchbed.workflows.review import users
from patchbed.workflows.review.step import Step
from patchbed.workflows.review.users import User

CODE = (".c", ".h", ".S", ".cc", ".cpp", ".rs", ".dts", ".dtsi", ".dtso")
# Documentation is no code. The check "bpf headers" answers for the other, as "selftests" does
# for the files of a collection.
EXEMPT = ("Documentation/", "tools/include/")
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


def added_code(step: Step) -> dict[str, list[int]]:
    """The lines of code that a patch adds or changes."""
    repo, added = step.after.repo, {}
    for file in repo.changed_files(f"{step.commit}^", step.commit, deleted=False):
        if not file.endswith(CODE) or file.startswith(EXEMPT) or collection_of(step.after, file):
            continue
        old, new = (repo.read(tree.id, file) for tree in (step.before, step.after))
        if without_comments(old).split() == without_comments(new).split():
            continue
        code, blamed = code_lines(file, new), commits.blame(repo, step.commit, file)
        if lines := [at.line for at in blamed if at.commit == step.commit and at.line in code]:
            added[file] = lines
    return added


def find(kbuild: Kbuild, tree: Tree, wanted: Lines) -> list[Gap]:
    """Which of the lines a finished build left out. Their files must have been checked out anew."""
    config, gaps = kbuild.config(), []
    for file, lines in wanted.items():
        using = [target for target in users.of(kbuild, file) if target.fresh]
        if not using:
            options = [
                name for name in _makefile_options(tree, file) if config.get(name, "n") == "n"
            ]
            gaps.append(Gap(file, list(lines), turn_on=options))
            continue
        branches = by_branch(tree, file, lines)
        for branch in not_taken(kbuild, using, file, branches):
            changes = list(branch.config_changes(config))
            turn_off = [list(change) for change in changes if "y" not in change.values()]
            turn_on = [name for change in changes[:1] for name in change if change[name] == "y"]
            objects = [target.name for target in using if target.is_kernel_object]
            condition = branch.conditions[-1]
            gaps.append(Gap(file, branches[branch], condition, turn_on, turn_off, objects))
    return gaps


def by_branch(tree: Tree, file: str, lines: Iterable[int]) -> dict[Branch, list[int]]:
    """Those of the lines that are in some #if, grouped by their innermost branch."""
    code, branches = code_lines(file, tree.repo.read(tree.id, file)), defaultdict(list)
    for line in lines:
        if branch := code.get(line):
            branches[branch].append(line)
    return branches


def not_taken(
    kbuild: Kbuild, using: Sequence[User], file: str, branches: Iterable[Branch]
) -> list[Branch]:
    """The branches that the preprocessor drops for every user. Users differ in their macros."""
    config, left = kbuild.config(), list(branches)
    batches = [using[:1], *(using[start : start + BATCH] for start in range(1, len(using), BATCH))]
    for batch in batches if left else ():
        kept = users.lines_kept(kbuild, batch, file)
        left = [branch for branch in left if kept.isdisjoint(branch.lines)]
        # What the config rules out for one user, it rules out for the hundreds of others.
        if all(branch.ruled_out_by(config) for branch in left):
            break
    return left


def _makefile_options(tree: Tree, file: str) -> list[str]:
    """The options in the Makefile lines that lead to a file's object, outermost first."""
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
