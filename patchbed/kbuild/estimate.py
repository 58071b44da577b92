"""How many objects a build would compile, by the .cmd files that the last one left."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from patchbed import gate
from patchbed.kbuild import cmd_files, counting
from patchbed.kbuild.objects import ObjectTree
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments
from patchbed.kconfig.layers import Layers
from patchbed.source.tree import Tree
from patchbed.trust import USER

OPTION = re.compile(r"\$\(wildcard include/config/(\w+)\)")


@dataclass(frozen=True)
class Estimator:
    last_tree: str  # the id of the one that was last built
    last_config: Mapping[str, str]
    records: Collection[cmd_files.CmdFile]  # of its objects. There is none before the first build.
    goes_on: bool = False  # The tree's build starts from those objects, and not from nothing.

    @classmethod
    def of(cls, target: Target, tree: Tree) -> "Estimator":
        """Read the object tree that the user's own builds of a target use, or its seed.

        Either tells what depends on a file. The one that the tree would be built from goes first.
        """
        layers = Layers.of(target.config, tree, target.arch)
        targets = target, replace(target, config=replace(target.config, for_suite=False))
        is_seed = tree.trust.exposed or tree.trust.confined
        for exposed in (is_seed, not is_seed):
            for one in targets:
                trust = replace(USER, exposed=exposed)
                objects = ObjectTree(one, replace(tree, trust=trust), layers, pahole="")
                if objects.record.tree and objects.files.is_file("vmlinux"):
                    goes_on = exposed == is_seed and objects.is_reusable
                    return replace(cls._read(objects.record.tree, objects.files), goes_on=goes_on)
        return cls("", {}, ())

    @classmethod
    def _read(cls, tree: str, files: gate.Directory) -> "Estimator":
        records = [one for one in cmd_files.read_all(files) if one.made.endswith(".o")]
        config = fragments.values_in(files.text(".config"))
        return cls(tree, config, [one for one in records if one.source])

    def to_reach(self, tree: Tree, config: Mapping[str, str]) -> int:
        """Count the objects between the last build and another tree, with some config."""
        if not self.goes_on:
            return counting.of_first_build(config)
        names = {*config, *self.last_config}
        options = {
            name for name in names if config.get(name, "n") != self.last_config.get(name, "n")
        }
        return self.users(tree.repo.changed_files(self.last_tree, tree.id), options)

    def users(self, files: Collection[str], options: Collection[str] = ()) -> int:
        """Count the objects that depend on some files or options. An unknown source is one more."""
        wanted, changed, seen, count = {*files}, {*options}, set[str](), 0
        names = {file.rpartition("/")[2] for file in files}
        for record in self.records:
            inputs = (one for one in record.inputs if one.rpartition("/")[2] in names)
            used = wanted & {os.path.normpath(one).removeprefix("../") for one in inputs}
            count += bool(used or (changed and changed.intersection(OPTION.findall(record.text))))
            seen |= used
        return count + sum(file.endswith((".c", ".S")) for file in wanted - seen)
