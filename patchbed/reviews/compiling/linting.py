"""The warnings that a patch brings, from `make W=1` and from sparse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from patchbed.errors import HostError
from patchbed.kbuild import cmd_files
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.tree_tools import Tool

W1, SPARSE = "W=1", "sparse"
# sparse runs second, and with W=1 too: nothing is compiled again, so all the output is its own.
VARIABLES = {W1: ["W=1"], SPARSE: ["W=1", "C=2"]}
# kbuild's test of sparse splits the arch's flags at spaces, so on mips and loongarch none passes.
REGARDLESS = "KBUILD_CHECKSRC=2"


@dataclass(frozen=True)
class Output:
    """What one make printed."""

    lines: list[str]
    error: str = ""  # why it failed, if it did
    needed: tuple[str, ...] = ()  # further variables for make

    @classmethod
    def of(cls, failure: BuildFailed) -> "Output":
        return cls(failure.lines, failure.error or "make failed, and printed nothing")

    @property
    def ran_sparse(self) -> bool:
        return any(line.startswith("  CHECK ") for line in self.lines)


def sparse_version(sparse: Tool) -> str:
    """Return nothing if sparse is missing, or does not start."""
    try:
        return sparse.version()
    except HostError:
        return ""


def run(
    kbuild: Kbuild, objects: Sequence[str], *, sparse: Tool | None, accepts: Callable[[Tool], bool]
) -> dict[str, Output]:
    """`accepts` tells whether sparse passes the tree's test, if it is given no flags."""
    if not objects:
        return {}
    cmd_files.remove(kbuild.files, *objects)
    if sparse:
        kbuild = replace(kbuild, tools=(*kbuild.tools, sparse))
    # Only the first make with W=1 would print these warnings, and they are not the objects' own.
    make(kbuild, *VARIABLES[W1], "prepare")
    outputs = {W1: make(kbuild, *VARIABLES[W1], *objects)}
    if not (outputs[W1].error or all(map(kbuild.files.is_file, objects))):
        outputs[W1] = replace(outputs[W1], error="make succeeded, but has made no object")
    if sparse:
        outputs[SPARSE] = make(kbuild, *VARIABLES[SPARSE], *objects)
        if not (outputs[SPARSE].ran_sparse or outputs[SPARSE].error) and accepts(sparse):
            again = make(kbuild, *VARIABLES[SPARSE], REGARDLESS, *objects)
            outputs[SPARSE] = replace(again, needed=(REGARDLESS,))
    return outputs


def make(kbuild: Kbuild, *arguments: str) -> Output:
    try:
        return Output(kbuild.make("-k", *arguments))
    except BuildFailed as failure:
        return Output.of(failure)
