"""Linking a small kernel and its modules, for what the linker and modpost say."""

import re
from collections.abc import Sequence
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import HostError
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.targets import Target
from patchbed.reviews.compiling import diagnostics, linting
from patchbed.reviews.compiling.linting import Output
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

COMPLAINT = re.compile(
    r"(?:ERROR|WARNING): modpost: .*|undefined (?:reference to|symbol:) .*"
    r"|multiple definition of [^;]*|duplicate symbol: .*"
)


def link(builder: Builder, target: Target, tree: Tree) -> Output:
    return state.read(_linked(builder, target, tree) / "output", Output)


def complaints(lines: Sequence[str]) -> list[Finding]:
    """Return each once. Offsets are left out, since any change moves them."""
    found = (
        Finding(diagnostics.OFFSET.sub("", match[0]), detail=diagnostics.around(lines, index))
        for index, match in enumerate(map(COMPLAINT.search, lines))
        if match
    )
    return list(dict.fromkeys(found))


def findings(output: Output) -> list[Finding]:
    """Return the complaints, and any error that came before the link."""
    return [*complaints(output.lines), *diagnostics.errors(diagnostics.parse(output.lines))]


@steps.cached("checks")
def _linked(entry: Path, builder: Builder, target: Target, tree: Tree) -> None:
    with builder.configured(target, tree) as kbuild:
        modules = ["modules"] if kbuild.config().get("MODULES") == "y" else []
        kbuild.files.remove("vmlinux", "vmlinux.o", "Module.symvers", "vmlinux.symvers")
        output = linting.make(kbuild, "vmlinux", *modules)
        if output.error and (diagnostics.BROKEN_TOOL.search(output.error) or not findings(output)):
            raise HostError(f"the link failed\n{output.error}")
        if not (output.error or kbuild.files.is_file("vmlinux")):
            raise HostError("make succeeded, but the linker has made no kernel")
    state.save(entry / "output", output)
