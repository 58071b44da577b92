"""Turning on the options that compile some files, and some of their lines."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from patchbed import cache
from patchbed.build import conditionals, dependencies, fragments
from patchbed.build.builder import Builder
from patchbed.build.fragments import Option
from patchbed.build.kconfig import Kconfig
from patchbed.build.makefiles import Makefiles
from patchbed.errors import BadInput
from patchbed.source.tree import Tree

RECIPE = 1  # Raise it when the same lines should give other options.
Places = Mapping[str, Sequence[int]]  # lines, by file
PLAIN_PATH = re.compile(r"\w[\w./+,-]*")  # make would take any other for something else.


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


def builder_with(builder: Builder, places: Places, tree: Tree, *, start: Tree) -> Builder:
    """Only what is not on in the config of `start`. An option that the user named keeps its value.

    Kconfig may still refuse these, and the build then goes on.
    """

    def fill(entry: Path) -> None:
        with builder.with_optional().configured_tree(start) as kbuild:
            config = fragments.values(kbuild.file(".config"))
            builder.check_out(tree)
            found = dict(_options(builder, places, tree, config))
        (entry / "options").write_text(json.dumps(found))

    key = builder.key(tree, "reach", RECIPE, start.id, sorted(places.items()))
    found = json.loads((cache.entry("checks", key, fill, builder.progress) / "options").read_text())
    named = {option.name for option in builder.config.extra if not option.shipped}
    options = [
        Option(name, "y", at, required=False) for name, at in found.items() if name not in named
    ]
    for option in options:
        builder.progress.say(f"added {option}, for {option.origin}")
    return replace(builder, config=replace(builder.config, extra=(*builder.config.extra, *options)))


def _options(
    builder: Builder, places: Places, tree: Tree, config: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Each with the place that needs it. The tree is checked out."""
    source, arch = tree.repo.checkout, builder.toolchain.arch
    kconfig = functools.cache(lambda: Kconfig(source, arch))

    @functools.cache
    def possible(name: str) -> bool:
        return dependencies.to_grant(name, "y", kconfig(), config) is not None

    makefiles = Makefiles(source, arch, config, possible, builder.confines(tree))
    for file, lines in places.items():
        if not PLAIN_PATH.fullmatch(file):
            continue
        ways = map(makefiles.options_for, _sources(tree, file))
        for name in next((way for way in ways if way is not None), []):
            config[name] = "y"
            yield name, file
        code = conditionals.code_lines(file, tree.repo.read(tree.id, file))
        for branch, line in {code.get(line): line for line in reversed(lines)}.items():
            changes = branch.config_changes(config) if branch else ()
            usable = (c for c in changes if "n" not in c.values() and all(map(possible, c)))
            for name in next(usable, {}):
                config[name] = "y"
                yield name, f"{file}:{line}"


def _sources(tree: Tree, file: str) -> Iterator[str]:
    """The file if it can be an object's own, and then those beside it that include it."""
    if not file.endswith(".h"):
        yield file
    path = PurePosixPath(file)
    yield from tree.repo.files_with(tree.id, f'include "{path.name}"', f"{path.parent}/*.c")
