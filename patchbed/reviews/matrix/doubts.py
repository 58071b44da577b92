"""The symbols that a link might miss, or modpost refuse, after a patch.

A link takes minutes, so the text of the tree is asked first. That only raises doubts. Each comes
with the least config that would show the fault, and the real link of that config decides.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from patchbed import state, steps
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.targets import Target
from patchbed.kconfig.conditionals import code_lines, without_comments
from patchbed.reviews import kinds
from patchbed.reviews.matrix import declarations, definitions, ports
from patchbed.reviews.matrix.compilation import Compilation
from patchbed.reviews.matrix.definitions import Definition, Definitions
from patchbed.reviews.matrix.matrix import Matrix, object_of
from patchbed.reviews.matrix.rows import LEAST, Row
from patchbed.source import search
from patchbed.source.tree import Tree

MOST_SYMBOLS = 200  # that are looked for at once
MOST_PROVIDERS = 3  # that are tried as modules, under code that is built in
INCLUDES_SOURCE = r'^# *include *"[^"/]+[.]c"'

Use = tuple[str, str]  # an object, and a symbol that it needs


@dataclass(frozen=True)
class Doubt:
    text: str
    row: Row  # whose link would tell


def about(matrix: Matrix, row: Row) -> Iterator[Doubt]:
    after = matrix.after(row)
    if after.output.error or not after.objects:
        return
    before = matrix.before(row)
    yield from _about_module_info(matrix, row, before, after)
    if not (uses := _new_uses(matrix, before, after)):
        return

    symbols = {symbol for _, symbol in uses}
    old, new = definitions.around(matrix.patch, matrix.context.builder, symbols)
    now = _Kernel.of(matrix, row, matrix.patch.after, after, new)
    doubted = {use: why for use in uses if (why := now.doubt(matrix.sources[use[0]], *use))}
    if any(_uses(before, use) for use in doubted):
        then = _Kernel.of(matrix, row, matrix.tree_before, before, old)
        for use in [use for use in doubted if _uses(before, use)]:
            if then.doubt(matrix.sources[use[0]], *use) == doubted[use]:
                del doubted[use]
    for (name, symbol), why in doubted.items():
        providers = [one.file for one in now.provided(symbol)][:1]
        if showing := row if row.is_least else _least(matrix, row, name, providers):
            yield Doubt(f"{name} needs {symbol}, which {why}", showing)
    if not row.is_least:
        yield from _under_modules(matrix, row, now, [use for use in uses if use not in doubted])


@dataclass(frozen=True)
class _Kernel:
    """What one config of one tree provides, as far as its text and its Makefiles tell."""

    tree: Tree
    compiled: Compilation
    definitions: Definitions
    modules: Mapping[str, str]  # of each providing object that it has, or "" if that is built in
    config: Mapping[str, str]

    @classmethod
    def of(
        cls, matrix: Matrix, row: Row, tree: Tree, compiled: Compilation, found: Definitions
    ) -> "_Kernel":
        own = "", row.port.srcarch
        files = {one.file for some in found.values() for one in some}
        includes = list(_includes_of(tree, files))
        files |= {line.file for _, line in includes}
        objects = sorted(object_of(file) for file in files if ports.srcarch_of(file) in own)
        entry = _listed(matrix.context.builder, row.target, tree, objects)
        modules, config = (
            state.read(entry / name, dict[str, str]) for name in ("modules", "config")
        )
        for file, line in includes:
            if object_of(line.file) in modules and _is_kept(tree, line.file, line.number, config):
                modules.setdefault(object_of(file), modules[object_of(line.file)])
        return cls(tree, compiled, found, modules, config)

    def provided(self, symbol: str) -> list[Definition]:
        """Exports come first. Any other line may only look like a definition, as in a macro."""
        known = sorted(self.definitions.get(symbol, ()), key=lambda one: not one.is_export)
        built = (one for one in known if object_of(one.file) in self.modules)
        return [one for one in built if _is_kept(self.tree, one.file, one.line, self.config)]

    def module_of(self, definition: Definition) -> str:
        return self.modules[object_of(definition.file)]

    def doubt(self, source: str, name: str, symbol: str) -> str:
        """Say what may be wrong with an object's use of a symbol, if anything."""
        module, text = self.compiled.objects[name].module, self.tree.repo.read(self.tree.id, source)
        provided = [one for one in self.provided(symbol) if one.file != source]
        if not provided:  # The compiler adds calls of its own, to what macros define.
            others = (one for one in self.definitions.get(symbol, ()) if one.file != source)
            is_known = any(others) or re.search(rf"\b{symbol}\b", text)
            return "this config may not build" if is_known else ""
        if any(one.is_init for one in provided) and _used_after_init(text, symbol):
            return "is freed after boot"
        if any(self.module_of(one) == module for one in provided):
            return ""
        if not module:
            return "is in a module"
        if not (exports := [one for one in provided if one.is_export]):
            return "may not be exported"
        namespace = exports[0].namespace(self.tree)
        is_imported = f"import_ns={namespace}" in _module_info(self.compiled, module)
        return "" if not namespace or is_imported else f"is in the namespace {namespace}"


def _is_kept(tree: Tree, file: str, line: int, config: Mapping[str, str]) -> bool:
    branch = code_lines(file, tree.repo.read(tree.id, file)).get(line)
    return not (branch and branch.ruled_out_by(config))


def _includes_of(tree: Tree, files: Collection[str]) -> Iterator[tuple[str, search.Line]]:
    """Yield each source that a neighbour includes, as the scheduler's are, with that line."""
    neighbours = sorted({str(PurePosixPath(file).with_name("*.c")) for file in files})
    for line in search.matching(tree, INCLUDES_SOURCE, *neighbours) if neighbours else ():
        if (file := str(PurePosixPath(line.file).with_name(line.text.split('"')[1]))) in files:
            yield file, line


@steps.cached("checks")
def _listed(
    entry: Path, builder: Builder, target: Target, tree: Tree, objects: Sequence[str]
) -> None:
    with builder.configured(target, tree) as kbuild:
        state.save(entry / "modules", kbuild.modules_of(objects))
        state.save(entry / "config", kbuild.config())


def _new_uses(matrix: Matrix, before: Compilation, after: Compilation) -> list[Use]:
    """After a change to the build files, an old use may have lost what it needs."""
    changed = matrix.patch.files
    is_rewired = any(kind.matches(f) for f in changed for kind in (kinds.KCONFIG, kinds.MAKEFILE))
    uses = [
        (name, symbol)
        for name, found in after.objects.items()
        for symbol in filter(str.isidentifier, found.undefined)
        if is_rewired or symbol in matrix.affected.symbols or not _uses(before, (name, symbol))
    ]
    uses.sort(key=lambda use: _uses(before, use))
    symbols = {*list(dict.fromkeys(symbol for _, symbol in uses))[:MOST_SYMBOLS]}
    return [use for use in uses if use[1] in symbols]


def _uses(compiled: Compilation, use: Use) -> bool:
    return use[0] in compiled.objects and use[1] in compiled.objects[use[0]].undefined


def _used_after_init(text: str, symbol: str) -> bool:
    lines = without_comments(text).split("\n")
    uses = (n for n, line in enumerate(lines, start=1) if re.match(rf"\s.*\b{symbol}\b", line))
    return any(not re.search("__init|__ref", declarations.head_of(lines, n)) for n in uses)


def _module_info(compiled: Compilation, module: str) -> set[str]:
    parts = (one for one in compiled.objects.values() if one.module == module)
    return {text for part in parts for text in part.module_info}


def _about_module_info(
    matrix: Matrix, row: Row, before: Compilation, after: Compilation
) -> Iterator[Doubt]:
    old_modules = {one.module for one in before.objects.values()}
    for module, name in {
        one.module: name for name, one in after.objects.items() if one.module
    }.items():
        info = _module_info(after, module)
        lacking = _module_info(before, module) - info
        if module not in old_modules:
            lacking = {"license=", "description="} - {text.partition("=")[0] + "=" for text in info}
        if lacking and (showing := _least(matrix, row, name, [])):
            yield Doubt(f"the module {module} may lack {', '.join(sorted(lacking))}", showing)


def _least(matrix: Matrix, row: Row, name: str, providers: Sequence[str]) -> Row | None:
    """Return the least config that has the providers, and an object as allmodconfig has it."""
    source = matrix.sources[name]
    ways = matrix.ways(row.port, [*providers, source])
    if not (own := ways.get(source)):
        return None
    options = {option: value for way in ways.values() for option, value in way.options.items()}
    options |= {option: "y" for some in matrix.conditions for option in some}
    if matrix.after(row).objects[name].module and own.tristate:
        options |= {"MODULES": "y", own.tristate: "m"}
    return matrix.start(row.port, LEAST).with_options(options).compiling([name])


def _under_modules(
    matrix: Matrix, row: Row, kernel: _Kernel, uses: Sequence[Use]
) -> Iterator[Doubt]:
    """A header's stubs serve while a provider is off, but not while it is a module."""
    pairs = dict.fromkeys(
        (name, provider.file)
        for name, symbol in uses
        for provider in kernel.provided(symbol)[:1]
        if kernel.module_of(provider) not in ("", kernel.compiled.objects[name].module)
    )
    ways = matrix.ways(row.port, sorted({file for _, file in pairs})) if pairs else {}
    rows: dict[tuple[Target, str], Row] = {}
    for name, file in (pair for pair in pairs if pair[1] in ways):
        way = ways[file]
        for least in (one for one in matrix.least if name in one.objects):
            if way.tristate and way.tristate not in least.options:
                options = {**way.options, "MODULES": "y", way.tristate: "m"}
                rows[least.target, way.tristate] = least.with_options(options)
    for mixed in list(rows.values())[:MOST_PROVIDERS]:
        yield from about(matrix, mixed)
