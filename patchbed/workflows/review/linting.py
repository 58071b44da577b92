"""The warnings that a patch brings, from `make W=1` and from sparse."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from patchbed.errors import HostError
from patchbed.kbuild import cmd_files
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.tree_tools import Tool
from patchbed.workflows.review import diagnostics, users
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workspace import PROGRAM

W1, SPARSE = "W=1", "sparse"
# sparse runs second, and with W=1 too: nothing is compiled again, so all the output is its own.
VARIABLES = {W1: ["W=1"], SPARSE: ["W=1", "C=2"]}


@dataclass(frozen=True)
class Output:
    """What one make printed."""

    lines: list[str]
    error: str = ""  # why it failed, if it did

    @classmethod
    def of(cls, failure: BuildFailed) -> "Output":
        return cls(failure.lines, failure.error or "make failed, and printed nothing")

    @property
    def ran_sparse(self) -> bool:
        return any(line.startswith("  CHECK ") for line in self.lines)


def sparse_version(sparse: Tool) -> str:
    """Empty if sparse is missing, or does not start."""
    try:
        return sparse.version()
    except HostError:
        return ""


def choose_objects(
    kbuild: Kbuild, files: Sequence[str], *, prefer: Collection[str] | None = None
) -> dict[str, str]:
    """The objects through which to check the files, each with its source.

    A header is checked as a part of one file that includes it. After a build, give `prefer`: then
    only the objects of that build count.
    """
    chosen: dict[str, str] = {}
    for file in sorted(files, key=lambda name: name.endswith(".h")):
        using = [
            user
            for user in users.of(kbuild, file)
            if user.is_kernel_object and user.source.endswith(".c")
            if user.fresh or prefer is None
        ]
        using.sort(key=lambda u: (u.source != file, u.name not in (prefer or ()), not u.fresh))
        if using and (using[0].source == file or not any(u.name in chosen for u in using)):
            chosen[using[0].name] = using[0].source
    return chosen


def run(kbuild: Kbuild, objects: Sequence[str], *, sparse: Tool | None) -> dict[str, Output]:
    if not objects:
        return {}
    cmd_files.remove(kbuild.files, *objects)
    names = [W1, SPARSE] if sparse else [W1]
    if sparse:
        kbuild = replace(kbuild, tools=(*kbuild.tools, sparse))
    return {name: make(kbuild, *VARIABLES[name], *objects) for name in names}


def make(kbuild: Kbuild, *arguments: str) -> Output:
    try:
        return Output(kbuild.make("-k", *arguments))
    except BuildFailed as failure:
        return Output.of(failure)


def judge(before: dict[str, Output], after: dict[str, Output]) -> list[Check]:
    """There is no check if the build compiled none of the patch's C files."""
    if not after:
        return []
    nothing = Output([])
    compiler = _judge_compiler(before.get(W1, nothing), after[W1])
    if after[W1].error:
        reason = "sparse needs the files to compile with W=1"
        return [compiler, Check(SPARSE, Status.NOT_RUN, reason, at_fault=compiler.at_fault)]
    return [compiler, _judge_sparse(before.get(SPARSE, nothing), after.get(SPARSE))]


def _judge_compiler(before: Output, after: Output) -> Check:
    if not after.error:
        return _new_warnings(W1, before, after)
    if new := diagnostics.errors(diagnostics.new(before.lines, after.lines)):
        reason = "with the patch, make W=1 stops at an error"
        return Check(W1, Status.NOT_RUN, reason, tuple(new), Culprit.SERIES)
    if old := diagnostics.errors(diagnostics.parse(after.lines)):
        reason = "make W=1 stops at an error, as it does without the patch"
        return Check(W1, Status.NOT_RUN, reason, tuple(old), Culprit.BASE)
    return Check(W1, Status.NOT_RUN, "make W=1 failed", (Finding(after.error),), Culprit.HOST)


def _judge_sparse(before: Output, after: Output | None) -> Check:
    if after is None:
        reason, advice = "sparse is missing, or does not start", f"Run: {PROGRAM} doctor"
        return Check(SPARSE, Status.NOT_RUN, reason, at_fault=Culprit.HOST, advice=advice)
    if after.error:
        return Check(SPARSE, Status.NOT_RUN, "sparse failed", (Finding(after.error),), Culprit.HOST)
    if after.ran_sparse:
        return _new_warnings(SPARSE, before, after)
    if before.ran_sparse:
        reason = "with the patch, kbuild no longer runs sparse"
        return Check(SPARSE, Status.NOT_RUN, reason, at_fault=Culprit.SERIES)
    reason, advice = "kbuild did not run sparse", "The tree may need a newer version of it."
    return Check(SPARSE, Status.NOT_RUN, reason, at_fault=Culprit.HOST, advice=advice)


def _new_warnings(name: str, before: Output, after: Output) -> Check:
    if new := diagnostics.new(before.lines, after.lines):
        return Check(name, Status.WARNED, counted(len(new), "new warning"), tuple(new))
    return Check(name, Status.PASSED, "no new warning")
