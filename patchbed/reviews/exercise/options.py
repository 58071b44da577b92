"""The options that let changed code be exercised: as a module, and with a device to work on."""

from collections.abc import Collection, Mapping
from pathlib import Path

from patchbed import state, steps
from patchbed.arch import Arch
from patchbed.kbuild.builder import Builder
from patchbed.kconfig import solving
from patchbed.kconfig.parsing import Kconfig
from patchbed.kconfig.reach import Ways
from patchbed.reviews.exercise import interfaces
from patchbed.source.tree import Tree


def companions(tree: Tree, files: Collection[str], taken: Collection[str]) -> Ways:
    """Return the modules that using some files takes, but none whose option is `taken`."""
    return {
        f"exercising {file}": {
            name: "m"
            for use in interfaces.uses(tree, file)
            for name in use.options
            if name not in taken
        }
        for file in files
    }


def as_modules(
    builder: Builder,
    tree: Tree,
    arch: Arch,
    values: Mapping[str, str],
    ways: Ways,
    *,
    files: Collection[str],
    tests: Collection[str],
) -> Ways:
    """Return the ways with the innermost tristate of each file as a module, which can be unloaded.

    One stays built in if another of the options needs it so, or if a test's code is under it.
    """
    asked = {name: value for way in ways.values() for name, value in (way or {}).items()}
    own = [[*way] for place, way in ways.items() if way and _is_for(place, files)]
    if not own:
        return ways
    for_tests = [name for file in tests for name in ways.get(file) or ()]
    entry = _leaves(builder, tree, arch, dict(values), asked, own, for_tests)
    modular = dict.fromkeys(state.read(entry / "options", list[str]), "m")
    return {
        place: way and {name: modular.get(name, value) for name, value in way.items()}
        for place, way in ways.items()
    }


def _is_for(place: str, files: Collection[str]) -> bool:
    return place in files or place.startswith("the new CONFIG_")


@steps.cached("checks")
def _leaves(
    entry: Path,
    builder: Builder,
    tree: Tree,
    arch: Arch,
    values: dict[str, str],
    asked: dict[str, str],
    ways: list[list[str]],
    for_tests: list[str],
) -> None:
    with tree.repo.locked(builder.progress):
        builder.check_out(tree)
        kconfig = Kconfig.of(tree, arch)

    def holds(other: str, wanted: str, name: str, value: str) -> bool:
        """Tell whether another option can have its value while this one has that."""
        config = {**values, **asked, **dict.fromkeys(leaves, "m"), other: "n", name: value}
        return solving.to_grant(other, wanted, kconfig, config, [name]) is not None

    leaves: list[str] = []
    innermost = (name for way in ways for name in [*filter(kconfig.is_tristate, way)][-1:])
    for name in dict.fromkeys(innermost):
        others = {
            other: "m" if other in leaves else asked[other] for other in asked.keys() - {name}
        }
        if (
            name not in for_tests
            and all(holds(other, value, name, "m") for other, value in others.items())
            and all(holds(test, asked[test], name, "n") for test in for_tests)
        ):
            leaves.append(name)
    state.save(entry / "options", leaves)
