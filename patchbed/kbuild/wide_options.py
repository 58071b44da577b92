"""The options on which so many objects depend that a change to one costs much of a kernel."""

from collections import Counter
from pathlib import Path

from patchbed import state, steps
from patchbed.kbuild import cmd_files
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.estimate import OPTION
from patchbed.kbuild.targets import Target
from patchbed.source.tree import Tree

MOST_OBJECTS = 200  # that may depend on an option which is not wide


def of(builder: Builder, target: Target, tree: Tree) -> list[str]:
    """This builds the tree. A builder that only configures knows of none until that is done."""
    inputs = builder, target.lenient(), tree
    entry = _counted.find(*inputs) if builder.only_configures else _counted(*inputs)
    return state.read(entry / "options", list[str]) if entry else []


@steps.cached("checks")
def _counted(entry: Path, builder: Builder, target: Target, tree: Tree) -> None:
    dependants = Counter[str]()
    with builder.configured(target, tree) as kbuild:
        builder.compile(kbuild)
        for record in cmd_files.read_all(kbuild.files):
            dependants.update({*OPTION.findall(record.text)})
    state.save(entry / "options", [name for name, n in dependants.items() if n > MOST_OBJECTS])
