"""The rows of one patch. Each is worked out from what the patch changes, and compiled once."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchbed import doctor
from patchbed.debian import compilers
from patchbed.kconfig.conditionals import code_lines
from patchbed.kconfig.reach import Way
from patchbed.reviews import configuring
from patchbed.reviews.compiling import changed_lines, gaps
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import affected, compilation, least, ports
from patchbed.reviews.matrix.affected import Affected
from patchbed.reviews.matrix.compilation import Compilation
from patchbed.reviews.matrix.ports import PORTS, Port
from patchbed.reviews.matrix.rows import ALL, LEAST, Row
from patchbed.reviews.patches import Patch, in_kernel, is_of_device_trees
from patchbed.source.tree import Tree
from patchbed.toolchain import Toolchain

MOST_PORTS = 4  # that are tried for code which the usual port leaves out
MOST_ALONE = 3  # least configs for each port. Any further sources share one.
MOST_TOGGLES = 2  # of the conditions in a patch
TAKES_CLANG = "scripts/Makefile.clang"


@dataclass(eq=False)
class Matrix:
    context: Context
    patch: Patch
    _compiled: dict[tuple[Row, bool], Compilation] = field(default_factory=dict)
    _settled: set[Row] = field(default_factory=set)

    @classmethod
    def of(cls, patch: Patch, context: Context) -> "Matrix":
        """Raise Blocked if the patch does not even build for the kernel that boots."""
        if _is_built(patch, context):
            context.compiled(patch)
        return context.once(cls, patch)  # type: ignore[no-any-return]

    def after(self, row: Row) -> Compilation:
        if (row, True) not in self._compiled:
            self.context.progress.say(f"compiling patch {self.patch.label} for {row.name}")
            other = self.tree_before if row in self._settled else None
            self._compiled[row, True] = self._compile(row, self.patch.after, self._lines, other)
        return self._compiled[row, True]

    def before(self, row: Row) -> Compilation:
        """Compile the same objects without the patch. One that it moves has its new name here."""
        if (row, False) not in self._compiled:
            moves = (one for one in self.patch.changes if one.path and one.old_path)
            former = {object_of(one.path): object_of(one.old_path) for one in moves}
            names = {former.get(name, name): name for name in row.objects}
            other = self.patch.after if row in self._settled else None
            found = self._compile(row.compiling(names), self.tree_before, {}, other)
            objects = {names[old]: one for old, one in found.objects.items()}
            self._compiled[row, False] = replace(found, objects=objects)
        return self._compiled[row, False]

    def settle(self, row: Row) -> None:
        """Compile each side again, straight after the other, so that both redo the same steps."""
        if row not in self._settled:
            self._settled.add(row)
            for side in (True, False):
                self._compiled.pop((row, side), None)

    @property
    def tree_before(self) -> Tree:
        """With the patch's trust, it is built in the same object trees, which saves copies."""
        return replace(self.patch.before, trust=self.patch.after.trust)

    @functools.cached_property
    def affected(self) -> Affected:
        return affected.by(self.patch, self.context.builder)

    @functools.cached_property
    def sources(self) -> dict[str, str]:
        """By object. The kernel's build knows of those that are not named after their source."""
        found = {object_of(source): source for source in self.affected.sources}
        if _is_built(self.patch, self.context):
            built = self.context.compiled(self.patch).objects
            found |= {name: one for name, one in built.items() if name != object_of(one)}
        return found

    @functools.cached_property
    def nearest(self) -> list[str]:
        """The objects that are compiled in every way. The others are compiled in a few."""
        distant = {*self.affected.users[affected.SAMPLE :]}
        return [name for name, source in self.sources.items() if source not in distant]

    @property
    def usual(self) -> Port:
        return PORTS[configuring.usual(self.context.plan).arch.name]

    def start(self, port: Port, config: str) -> Row:
        return Row.of(port, self._toolchain(port), config)

    @functools.cached_property
    def homes(self) -> list[Row]:
        """allmodconfig for the usual port, and for each object that it lacks, one that has it."""
        found, left = list[Row](), list(self.sources)

        def attempt(candidates: Sequence[Port]) -> None:
            for port in list(filter(self.has, candidates))[:MOST_PORTS]:
                mine = [name for name in left if ports.srcarch_of(name) in ("", port.srcarch)]
                if mine and port not in (row.port for row in found):
                    row = self.start(port, ALL).compiling(mine)
                    after = self.after(row)
                    if after.objects or after.output.error:
                        found.append(row)
                    taken = mine if after.output.error and not after.objects else after.objects
                    left[:] = [name for name in left if name not in taken]

        attempt([self.usual])
        attempt(ports.of_files(left))
        if foreign := [
            name for name in left if name in self.nearest and not ports.srcarch_of(name)
        ]:
            attempt(self.ports_with(self._options_of(foreign)))
        return found

    def ports_with(self, options: Sequence[str]) -> list[Port]:
        usual = self.start(self.usual, ALL).target
        return least.ports_with(self.context.builder, usual, self.patch.after, options)

    @property
    def with_clang(self) -> list[Row]:
        toolchain, program = self._toolchain(self.usual), doctor.clang().name
        if "clang" in toolchain.cc or not self._has_file(TAKES_CLANG):
            return []
        self.context.require_tool(program)
        clang = replace(toolchain, variables=(*toolchain.variables, f"CC={program}"))
        return self._nearest_for(Row.of(self.usual, clang, ALL))

    @property
    def with_32_bits(self) -> list[Row]:
        port, base = ports.WITH_32_BITS[self.usual.name], self.patch.before
        kconfig = f"arch/{port.srcarch}/Kconfig"
        if port.srcarch == self.usual.srcarch:
            is_possible = bool(base.repo.files_with(base.id, "^config 64BIT", kconfig))
        else:
            is_possible = self.has(port)
        return self._nearest_for(self.start(port, ALL)) if is_possible else []

    @property
    def for_other_ports(self) -> list[Row]:
        """Those whose own files it changes, and for shared code the ones that differ most."""
        files = [name for name in self._changed if not is_of_device_trees(name)]
        wanted = ports.of_files(name for name in files if not name.endswith(affected.SOURCES))
        if not all(map(ports.srcarch_of, files)):
            wanted += ports.MOST_DIFFERENT
        homes = [row for row in self.homes if row.port is not self.usual]
        done = self.usual, ports.WITH_32_BITS[self.usual.name], *(row.port for row in homes)
        others = [port for port in dict.fromkeys(wanted) if port not in done and self.has(port)]
        return [
            *homes,
            *(row for port in others for row in self._nearest_for(self.start(port, ALL))),
        ]

    @functools.cached_property
    def least(self) -> list[Row]:
        """The least config of each object, on the port that has it."""
        listed = {name: row.port for row in self.homes for name in self.after(row).objects}
        by_port = defaultdict(list)
        for name in self.sources:  # allmodconfig has only one member of each choice.
            if name in listed or ports.srcarch_of(name) in ("", self.usual.srcarch):
                by_port[listed.get(name, self.usual)].append(name)
            elif name in self.nearest and (own := [*filter(self.has, ports.of_files([name]))]):
                by_port[own[0]].append(name)
        return [row for port, names in by_port.items() for row in self._least_on(port, names)]

    @property
    def toggled(self) -> Iterator[Row]:
        """Each condition around the changed lines: alone in being on, and alone in being off."""
        for names in self.conditions[:MOST_TOGGLES]:
            for row in self.least[:1]:
                if not all(name in row.options for name in names):
                    yield row.with_options(dict.fromkeys(names, "y"))
            for row in self.homes[:1]:
                if not any(names[-1] in one.options for one in self.least[:1]):
                    nearest = (name for name in row.objects if name in self.nearest)
                    yield row.with_options({names[-1]: "n"}).compiling(nearest)

    def ways(self, port: Port, files: Sequence[str], options: Sequence[str] = ()) -> dict[str, Way]:
        target = self.start(port, LEAST).target
        return least.ways(self.context.builder, target, self.patch.after, files, options)

    def has(self, port: Port) -> bool:
        """Tell whether the tree has a port, and can be compiled for it here."""
        needs_clang = port.srcarch != self.usual.srcarch and not port.gcc
        is_supported = not needs_clang or self._has_file(TAKES_CLANG)
        return port is self.usual or (
            is_supported and self._has_file(f"arch/{port.srcarch}/Kconfig")
        )

    def _least_on(self, port: Port, names: Sequence[str]) -> Iterator[Row]:
        ways = self.ways(port, [self.sources[name] for name in names])
        groups = defaultdict(list)
        for name in names:  # Where no way is known, it may well need none.
            way = ways.get(self.sources[name])
            groups[tuple(way.options.items() if way else ())].append(name)
        alone = list(groups.items())
        if rest := alone[MOST_ALONE:]:
            options = tuple(pair for pairs, _ in rest for pair in pairs)
            alone[MOST_ALONE:] = [(options, [name for _, some in rest for name in some])]
        for pairs, objects in alone:
            yield self.start(port, LEAST).with_options(dict(pairs)).compiling(objects)

    def _nearest_for(self, row: Row) -> list[Row]:
        mine = [name for name in self.nearest if ports.srcarch_of(name) in ("", row.port.srcarch)]
        return [row.compiling(mine)] if mine else []

    def _toolchain(self, port: Port) -> Toolchain:
        context = self.context
        if port.srcarch == self.usual.srcarch:
            return configuring.usual(context.plan).toolchain
        if port.gcc:
            folder = compilers.fetch(port.gcc, context.builder.debian, context.progress)
            return Toolchain(port.arch, variables=(f"CROSS_COMPILE={port.gcc}-",), folder=folder)
        toolchain = Toolchain(port.arch, llvm=port is not ports.UML)
        context.require_tool(toolchain.cc)
        context.require_tool(toolchain.ld)
        return toolchain

    def _compile(self, row: Row, tree: Tree, lines: gaps.Lines, other: Tree | None) -> Compilation:
        builder = self.context.builder
        return compilation.of(builder, row.target, tree, row.objects, lines, coming_from=other)

    def _options_of(self, objects: Sequence[str]) -> list[str]:
        chains = (gaps.makefile_options(self.patch.after, self.sources[name]) for name in objects)
        return [option for chain in chains for option in chain]

    def _has_file(self, name: str) -> bool:
        return bool(self.patch.after.repo.entries(self.patch.after.id, [name]))

    @functools.cached_property
    def _changed(self) -> dict[str, list[int]]:
        return changed_lines.of(self.patch)

    @property
    def _lines(self) -> gaps.Lines:
        return {name: self._changed[name] for name in in_kernel([*self._changed], ".c", ".h", ".S")}

    @property
    def conditions(self) -> list[tuple[str, ...]]:
        """The options of each #if around a changed line, and those that such a line tests."""
        found = []
        for file, numbers in self._lines.items():
            text = self.patch.read(file)
            code, lines = code_lines(file, text), text.split("\n")
            for number in numbers:
                around = branch.conditions if (branch := code.get(number)) else ()
                tests = " ".join([*around, lines[number - 1]])
                names = re.findall(
                    r"(?:defined|def|IS_[A-Z]+)[ (]+CONFIG_(\w+?)(?:_MODULE)?\b", tests
                )
                found.append(tuple(dict.fromkeys(names)))
        return list(dict.fromkeys(filter(None, found)))


def _is_built(patch: Patch, context: Context) -> bool:
    return "build" not in context.plan.skipped and patch in context.submission.patches


def object_of(source: str) -> str:
    return f"{source[:-1]}o"
