"""The least config that builds a source or has an option, and the ports that have one at all."""

import re
from collections.abc import Sequence
from pathlib import Path

from patchbed import state, steps
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.targets import Target
from patchbed.kconfig import reach
from patchbed.kconfig.parsing import Kconfig
from patchbed.kconfig.reach import Way
from patchbed.reviews.matrix import ports
from patchbed.reviews.matrix.ports import Port
from patchbed.reviews.matrix.searching import search
from patchbed.source.tree import Tree


def ways(
    builder: Builder, least: Target, tree: Tree, files: Sequence[str], options: Sequence[str] = ()
) -> dict[str, Way]:
    """Return what each file and option needs beyond a port's least config, if it can be had."""
    return state.read(_ways(builder, least, tree, files, options) / "ways", dict[str, Way])


def ports_with(builder: Builder, usual: Target, tree: Tree, options: Sequence[str]) -> list[Port]:
    """Return the ports that have what some options depend on, and the usual one lacks."""
    if not (names := state.read(_foreign(builder, usual, tree, options) / "names", list[str])):
        return []
    pattern = rf"^(menu)?config ({'|'.join(names)})$"
    return ports.of_files(one.file for one in search(builder, tree, pattern, ["arch/**/Kconfig*"]))


@steps.cached("checks")
def _ways(
    entry: Path,
    builder: Builder,
    least: Target,
    tree: Tree,
    files: Sequence[str],
    options: Sequence[str],
) -> None:
    with builder.configured(least, tree) as kbuild:
        found = reach.each_alone(tree, least.arch, kbuild.config(), files, options)
    state.save(entry / "ways", found)


@steps.cached("checks")
def _foreign(
    entry: Path, builder: Builder, usual: Target, tree: Tree, options: Sequence[str]
) -> None:
    with builder.configured(usual, tree) as kbuild:
        kconfig, values = Kconfig.of(tree, usual.arch), kbuild.config()
    off = [name for name in options if values.get(name, "n") == "n"]
    for name in off:
        entries = kconfig.entries.get(name, [])
        needs = [text for one in entries for text in (*one.conditions, *one.prompt_conditions)]
        if all(one.prompt is None for one in entries):
            needs += (text for one in entries for default in one.defaults for text in default)
            needs += (selector for selector, _ in kconfig.selectors.get(name, ()))
        more = dict.fromkeys(re.findall(r"\b[A-Z0-9]*[A-Z]\w*", " ".join(needs)))
        off += (one for one in more if one not in off and values.get(one, "n") == "n")
    state.save(entry / "names", [name for name in off if name not in kconfig.entries][:50])
