"""Compiling one row's objects, and keeping what the tools made of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import HostError
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.reviews.compiling import diagnostics, gaps, linting, users
from patchbed.reviews.compiling.linting import Output
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

MODPOST = "scripts/mod/modpost"
# modpost takes any object of this name for a whole kernel, and then misses no symbol.
ALONE = f'mkdir -p alone && cp "$1" alone/vmlinux.o && cd alone && ../{MODPOST} vmlinux.o 2>&1; :'
TRUE_OF_ONE_OBJECT = re.compile(r"section mismatch in|used for (init|exit) symbol|local symbol")
MODULE_INFO = re.compile(rb"(?<![\w.])(license=[^\0]*|import_ns=[^\0]*|description=)")


@dataclass(frozen=True)
class Object:
    module: str  # empty if it is built in
    undefined: list[str] = field(default_factory=list)
    module_info: list[str] = field(default_factory=list)  # such as license=GPL
    modpost: list[str] = field(default_factory=list)  # what that says of it alone


@dataclass(frozen=True)
class Compilation:
    objects: dict[str, Object] = field(default_factory=dict)  # those that the config has
    output: Output = field(default_factory=lambda: Output([]))
    read: dict[str, list[int]] = field(default_factory=dict)  # of the lines that were asked about

    @property
    def findings(self) -> list[Finding]:
        return diagnostics.parse(self.output.lines)


def of(
    builder: Builder,
    target: Target,
    tree: Tree,
    objects: Sequence[str],
    lines: gaps.Lines,
    *,
    coming_from: Tree | None = None,
) -> Compilation:
    """`prepare` warns only of what it makes anew. With `coming_from`, that is what differs."""
    try:
        entry = _compiled(builder, target, tree, objects, lines, coming_from)
        return state.read(entry / "it", Compilation)
    except BuildFailed as failure:  # It has no compiler's error, so it may be the host's.
        if broken := diagnostics.BROKEN_TOOL.search(failure.error):
            raise HostError(f"a build tool failed\n{broken[0]}") from None
        return Compilation(output=Output.of(failure))


@steps.cached("checks")
def _compiled(
    entry: Path,
    builder: Builder,
    target: Target,
    tree: Tree,
    objects: Sequence[str],
    lines: gaps.Lines,
    coming_from: Tree | None,
) -> None:
    """Keep what make printed, unless it failed for another reason than an error in the code."""
    if coming_from:
        with builder.configured(target, coming_from) as kbuild:
            linting.make(kbuild, "prepare")
    with builder.configured(target, tree) as kbuild:
        listed = kbuild.modules_of(objects)
        output = linting.make(kbuild, *listed) if listed else Output([])
        is_codes_fault = diagnostics.errors(diagnostics.parse(output.lines))
        if output.error and (diagnostics.BROKEN_TOOL.search(output.error) or not is_codes_fault):
            raise BuildFailed("kernel", output.lines, kbuild.log)
        made = list(filter(kbuild.files.is_file, listed))
        if not output.error and made != list(listed):
            raise HostError("make succeeded, but the compiler has made no object")
        found = {name: Object(module) for name, module in listed.items()}
        found |= {name: _examined(kbuild, name, listed[name]) for name in made}
        read = dict(_lines_read(kbuild, tree, made, lines))
    state.save(entry / "it", Compilation(found, output, read))


def _examined(kbuild: Kbuild, name: str, module: str) -> Object:
    symbols = kbuild.run([kbuild.toolchain.binutil("nm"), "--debug-syms", name])
    content = kbuild.files.read(name)
    if not symbols and b".symtab" in content:
        raise HostError(f"nm has found no symbol in {name}")
    info = MODULE_INFO.findall(content) if module else []
    said = kbuild.run(["sh", "-c", ALONE, "-", name]) if kbuild.files.is_file(MODPOST) else ""
    return Object(
        module,
        re.findall(r"(?m) U ([\w.]+)$", symbols),
        sorted({text.decode(errors="replace") for text in info}),
        [
            line.replace("vmlinux", name)
            for line in said.splitlines()
            if TRUE_OF_ONE_OBJECT.search(line)
        ],
    )


def _lines_read(
    kbuild: Kbuild, tree: Tree, made: Sequence[str], lines: Mapping[str, Sequence[int]]
) -> Iterator[tuple[str, list[int]]]:
    for file, numbers in lines.items() if made else ():
        if using := [user for user in users.of(kbuild, file) if user.name in made]:
            branches = gaps.by_branch(tree, file, numbers)
            dropped = gaps.not_taken(kbuild, using, file, branches)
            yield file, [n for n in numbers if not any(n in branches[one] for one in dropped)]
