"""Fitting a target to what is needed of it: the options of a suite, or those that reach a line."""

from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import BadInput
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments, reach
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.fragments import Config, Option
from patchbed.kconfig.layers import Layers
from patchbed.kconfig.reach import Places, Ways
from patchbed.progress import Progress
from patchbed.source.tree import Tree

NAMED = 3  # of the options that a kernel lacks


def meets(builder: Builder, target: Target, tree: Tree, file: ConfigFile) -> bool:
    """Tell whether the target's config for a tree has all of a file's options already."""
    asked = Layers.of(Config((), (), "", files=(file,)), tree, target.arch).later
    values = builder.values(target.lenient(), tree)
    return all(option.is_met_by(values) for option in asked)


def kernel_with(builder: Builder, kernel: Build, files: Sequence[ConfigFile]) -> Build:
    """Return the kernel itself if it will do, or else another of its tree. None is selected."""
    target = kernel.target.with_files(files)
    if not (absent := _lacking(kernel, target.config)):
        return kernel
    more = f" and {len(absent) - NAMED} more" if absent[NAMED:] else ""
    builder.progress.say(
        f"these tests need {', '.join(map(str, absent[:NAMED]))}{more}, so they get a kernel of "
        "their own. The selection stays. To use the selected one as it is, add --no-build"
    )
    return replace(builder.build(target, kernel.require_tree()), flags=kernel.flags)


def ways_to(
    builder: Builder,
    target: Target,
    places: Places,
    tree: Tree,
    *,
    start: Tree,
    options: Sequence[str] = (),
    avoid: Set[str] = frozenset(),
) -> Ways:
    """Find what the target's config for `start` lacks to compile some places of `tree`.

    `options` come with what they depend on, so that a tree which lacks them gets that all the same.
    No way turns on an option of `avoid`.
    """
    entry = _ways(builder, target, places, tree, start, options, avoid)
    return state.read(entry / "ways", dict[str, dict[str, str] | None])


def reaching(target: Target, ways: Ways, progress: Progress, *, required: bool = False) -> Target:
    """Add the options of some ways. An option that the user named keeps its value.

    Unless they are `required`, the build goes on without the places that cannot be reached.
    """
    named = {option.name: option for option in target.config.extra if not option.shipped}
    added = []
    for place, way in ways.items():
        if required and way is None:
            raise BadInput(f"no {target.arch.name} config was found to compile {place}")
        for name, value in (way or {}).items():
            if name not in named:
                added.append(Option(name, value, place, required=required))
                why = "which is new" if place.endswith(f" CONFIG_{name}") else f"for {place}"
                progress.say(f"adding {added[-1]}, {why}")
            elif required and named[name].value == "n":
                raise BadInput(f"{place} needs CONFIG_{name}, which {named[name].origin} turns off")
    return target.with_options(added)


@steps.cached("checks", version=5)
def _ways(
    entry: Path,
    builder: Builder,
    target: Target,
    places: Places,
    tree: Tree,
    start: Tree,
    options: Sequence[str],
    avoid: Set[str],
) -> None:
    config = builder.values(target.lenient(), start)
    with tree.repo.locked(builder.progress):
        builder.check_out(tree)
        state.save(entry / "ways", reach.find(tree, target.arch, config, places, options, avoid))


def _lacking(kernel: Build, config: Config) -> list[Option]:
    """Leave out what Kconfig has refused this kernel already: it would do so again."""
    tree, arch = kernel.require_tree(), kernel.toolchain.arch
    before = Layers.of(kernel.config, tree, arch).asked.values()
    tried = {str(option) for option in before if option.pursued}
    final = fragments.values(kernel.dot_config)
    return [
        option
        for option in Layers.of(config, tree, arch).asked.values()
        if option.pursued and str(option) not in tried and not option.is_met_by(final)
    ]
