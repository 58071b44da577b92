"""From the options that were asked for to an object tree's .config."""

import os
import re
from collections.abc import Iterable

from patchbed import cache
from patchbed.build import fragments, kconfig
from patchbed.build.fragments import Config, Option
from patchbed.build.kbuild import Kbuild
from patchbed.errors import BadInput
from patchbed.source.tree import Tree

# The files that cannot change the config. Kconfig's own programs are under scripts/.
ONLY_CODE = re.compile(r"(?!scripts/).*\.[chS]")


def configure(kbuild: Kbuild, config: Config, tree: Tree) -> None:
    """Work out the config in a trial file. Replace .config only if that is good, and differs.

    Kconfig takes seconds, so its last answer is reused if only code has changed.
    """
    own = _in_tree(config, tree)
    if config.in_tree and not own:
        raise BadInput(f"{tree.origin} has none of the profile's {', '.join(config.in_tree)}")
    minimal = _lines({o.name: o for o in fragments.with_new_names(config.minimal)}.values())
    extra = _lines(fragments.with_new_names(config.extra))

    def fingerprint() -> str:
        trial = kbuild.file("trial")
        return cache.digest(own, minimal, extra, trial.exists() and trial.read_bytes())

    note = f"configured{kbuild.name}"
    earlier, _, then = (tree.repo.recall(note) or "").partition(" ")
    if then != fingerprint() or not _only_code_differs(tree, earlier):
        _ask_kconfig(kbuild, own, minimal, extra)
    trial, current = kbuild.file("trial"), kbuild.file(".config")
    kconfig.check(config.options, fragments.values(trial), kbuild.source, kbuild.toolchain.arch)
    tree.repo.remember(note, f"{tree.id} {fingerprint()}")
    if not current.exists() or current.read_bytes() != trial.read_bytes():
        current.write_bytes(trial.read_bytes())


def wants_rust(config: Config, tree: Tree) -> bool:
    return "CONFIG_RUST=y" in _in_tree(config, tree) + _lines(config.options)


def _ask_kconfig(kbuild: Kbuild, own: str, minimal: str, extra: str) -> None:
    wanted, trial = kbuild.objects / "wanted", kbuild.objects / "trial"
    kbuild.file("wanted").write_bytes(os.fsencode(f"{own}\n{minimal}"))
    start = "alldefconfig" if own else "allnoconfig"
    kbuild.make(f"KCONFIG_ALLCONFIG={wanted}", f"KCONFIG_CONFIG={trial}", start)
    if extra:
        with kbuild.file("trial").open("a") as file:
            file.write(extra)
        kbuild.make(f"KCONFIG_CONFIG={trial}", "olddefconfig")


def _only_code_differs(tree: Tree, earlier: str) -> bool:
    return all(map(ONLY_CODE.fullmatch, tree.repo.changed_files(earlier, tree.id)))


def _in_tree(config: Config, tree: Tree) -> str:
    return "\n".join(filter(None, (tree.repo.read(tree.id, path) for path in config.in_tree)))


def _lines(options: Iterable[Option]) -> str:
    return "".join(f"{option}\n" for option in options)
