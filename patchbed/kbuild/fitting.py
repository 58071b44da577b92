"""Giving a kernel the options that a suite needs."""

from collections.abc import Sequence
from dataclasses import replace

from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kconfig import fragments
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.fragments import Config, Option
from patchbed.kconfig.layers import Layers
from patchbed.source.tree import Tree

NAMED = 3  # of the options that a kernel lacks


def builder_with(builder: Builder, files: Sequence[ConfigFile]) -> Builder:
    """An option that the user named keeps their value."""
    config = builder.config
    if not (new := [file for file in files if file not in config.files]):
        return builder
    return replace(builder, config=replace(config, files=(*config.files, *new), for_suite=True))


def meets(builder: Builder, tree: Tree, file: ConfigFile) -> bool:
    """Whether its config for that tree has all of the file's options already."""
    asked = Layers.of(Config((), (), "", files=(file,)), tree, builder.toolchain.arch).later
    values = builder.with_optional().values(tree)
    return all(option.is_met_by(values) for option in asked)


def kernel_with(builder: Builder, kernel: Build, files: Sequence[ConfigFile]) -> Build:
    """The kernel itself if it will do, or else another of its tree. Neither is selected."""
    builder = builder_with(builder.like(kernel), files)
    if not (absent := _lacking(kernel, builder.config)):
        return kernel
    more = f" and {len(absent) - NAMED} more" if absent[NAMED:] else ""
    builder.progress.say(
        f"these tests need {', '.join(map(str, absent[:NAMED]))}{more}, so they get a kernel of "
        "their own. The selection stays. To use the selected one as it is, add --no-build"
    )
    return replace(builder.build(kernel.require_tree()), flags=kernel.flags)


def _lacking(kernel: Build, config: Config) -> list[Option]:
    """Not those that Kconfig has refused this kernel already: it would do so again."""
    tree, arch = kernel.require_tree(), kernel.toolchain.arch
    before = Layers.of(kernel.config, tree, arch).asked.values()
    tried = {str(option) for option in before if option.pursued}
    final = fragments.values(kernel.dot_config)
    return [
        option
        for option in Layers.of(config, tree, arch).asked.values()
        if option.pursued and str(option) not in tried and not option.is_met_by(final)
    ]
