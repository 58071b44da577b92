"""Turning on the options that compile some files, and some of their lines."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from patchbed import cache, files
from patchbed.build import conditionals, dependencies, fragments
from patchbed.build.builder import Builder
from patchbed.build.fragments import Option
from patchbed.build.kconfig import Kconfig
from patchbed.build.makefiles import Makefiles
from patchbed.errors import BadInput
from patchbed.source.tree import Tree

RECIPE = 2  # Raise it when the same lines should give other options.
Places = Mapping[str, Sequence[int]]  # lines, by file
# make would take any other name for an option, a variable or several targets.
PLAIN_PATH = re.compile(r"\w[\w./+,-]*")


def parse(texts: Iterable[str], tree: Tree) -> Places:
    """Each is FILE or FILE:LINE."""
    places: dict[str, list[int]] = {}
    for text in texts:
        name, line, *_ = *re.split(r":(\d{1,9})$", text), ""
        file = str(PurePosixPath(name))
        inside = PLAIN_PATH.fullmatch(file) and ".." not in file
        if not (
            inside and file.endswith((".c", ".h", ".S")) and tree.repo.entries(tree.id, [file])
        ):
            raise BadInput(f"--reach takes a C or assembly file of the tree, and {file} is not one")
        places.setdefault(file, []).extend([int(line)] if line else [])
    return places


def builder_with(
    builder: Builder, places: Places, tree: Tree, *, start: Tree, required: bool = False
) -> Builder:
    """With the options that the config of `start` lacks. One that the user named keeps its value.

    Unless they are `required`, the build goes on without the places that cannot be reached.
    """

    def fill(entry: Path) -> None:
        with builder.with_optional().configured_tree(start) as kbuild:
            config = fragments.values(kbuild.file(".config"))
            builder.check_out(tree)
            files.save(entry / "options", dict(_options(builder, places, tree, config)))

    key = builder.key(tree, "reach", RECIPE, start.id, sorted(places.items()))
    found = files.load(cache.entry("checks", key, fill, builder.progress) / "options")
    named = {option.name: option for option in builder.config.extra if not option.shipped}
    options = []
    for place, names in found.items():
        if required and names is None:
            raise BadInput(f"no {builder.toolchain.arch.name} config was found to compile {place}")
        for name in names or ():
            if name not in named:
                options.append(Option(name, "y", place, required=required))
                builder.progress.say(f"adding {options[-1]}, for {place}")
            elif required and named[name].value == "n":
                raise BadInput(f"{place} needs CONFIG_{name}, which {named[name].origin} turns off")
    return replace(builder, config=replace(builder.config, extra=(*builder.config.extra, *options)))


def _options(
    builder: Builder, places: Places, tree: Tree, config: dict[str, str]
) -> Iterator[tuple[str, list[str] | None]]:
    """What each place needs beyond those before it, or None for no way. The tree is checked out."""
    source, arch = tree.repo.checkout, builder.toolchain.arch
    kconfig = functools.cache(lambda: Kconfig(source, arch))

    @functools.cache
    def possible(name: str) -> bool:
        return dependencies.to_grant(name, "y", kconfig(), config) is not None

    makefiles = Makefiles(source, arch, config, possible, builder.confines(tree))
    for file, lines in places.items():
        ways = map(makefiles.options_for, _sources(tree, file))
        names = next((way for way in ways if way is not None), None)
        if names is not None or not file.endswith(".h"):  # Any file may include a header.
            config |= dict.fromkeys(names or (), "y")
            yield file, names
        code = conditionals.code_lines(file, tree.repo.read(tree.id, file))
        for branch, line in {code.get(line): line for line in reversed(lines)}.items():
            if branch and branch.ruled_out_by(config):
                changes = branch.config_changes(config)
                usable = (
                    list(c) for c in changes if "n" not in c.values() and all(map(possible, c))
                )
                config |= dict.fromkeys((names := next(usable, None)) or (), "y")
                yield f"{file}:{line}", names


def _sources(tree: Tree, file: str) -> Iterator[str]:
    """The file if it can be an object's own, and then those beside it that include it."""
    if not file.endswith(".h"):
        yield file
    path = PurePosixPath(file)
    yield from tree.repo.files_with(tree.id, f'include "{path.name}"', f"{path.parent}/*.c")
