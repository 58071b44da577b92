"""Whether a patch keeps the UAPI headers compatible, by the base's check-uapi.sh."""

import re
from collections.abc import Iterable
from pathlib import Path

from patchbed import gate, sandbox, state, steps
from patchbed.arch import Arch
from patchbed.errors import Error, HostError
from patchbed.kbuild import tree_tools
from patchbed.kbuild.builder import Builder
from patchbed.reviews import tools
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source import commits
from patchbed.source.tree import Tree
from patchbed.toolchain import Toolchain

SCRIPT, EXCLUSIONS = "scripts/check-uapi.sh", "usr/include/Makefile"
# What `make headers_install` reads, beside the architecture's folder.
TO_INSTALL = "Makefile", "scripts", "usr", "tools/include", "include/asm-generic/Kbuild"
REPORT = re.compile(
    r"^==== (.*?\binclude/(\S+\.h)\b.*?) ====$(.*?)(?=^====|^error - )", re.M | re.S
)
VERDICT = re.compile(r"appear (_not_ )?to be backwards compatible|^No changes to UAPI", re.M)
PATTERN = re.compile(r"^\^[\w/[\].-]+")  # one that is safe for make and the shell


class Uapi(Check[Patch]):
    name = "UAPI"
    stage = Stage.LINT
    rank = 3

    def why(self, patch: Patch, plan: Plan) -> str | None:
        base = plan.submission.base
        changes = any(_changed(patch, target.arch) for target in plan.targets)
        return (
            "it changes UAPI headers" if changes and base.repo.entries(base.id, [SCRIPT]) else None
        )

    def run(self, patch: Patch, context: Context) -> Result:
        toolchain, base = context.target().toolchain, context.submission.base
        if not (changed := _changed(patch, toolchain.arch)):
            return Result.moot("those are the headers of another architecture")
        try:
            entry = _compared(context.builder, toolchain, base, patch.before, patch.after, changed)
        except Error as error:
            return Result.not_run(f"{SCRIPT} failed", [Finding(str(error))])
        return judge(state.read(entry / "output", str), changed)


def _folders(arch: Arch) -> tuple[str, str]:
    return "include/uapi/", f"arch/{arch.srcarch}/include/uapi/"


def _changed(patch: Patch, arch: Arch) -> list[str]:
    names = {name for change in patch.changes for name in (change.old_path, change.path)}
    return sorted(name for name in names if name.startswith(_folders(arch)))


def judge(output: str, changed: Iterable[str]) -> Result:
    paths = {file.partition("uapi/")[2]: file for file in changed}
    findings = tuple(
        Finding(details.strip("=\n") or headline, paths.get(name, f"include/uapi/{name}"))
        for headline, name, details in REPORT.findall(output)
    )
    if "_not_" not in output:
        return Result.passed("its headers stay compatible")
    reason = f"{counted(len(findings), 'header')} may break programs that were built before"
    return Result.warned(reason, findings or (Finding(output),))


@steps.cached("checks", tools=["abidiff"])
def _compared(
    entry: Path,
    builder: Builder,
    toolchain: Toolchain,
    base: Tree,
    before: Tree,
    after: Tree,
    changed: list[str],
) -> None:
    """Run the script in a repository with two commits of the headers, and what installs them."""
    repo, folders = base.repo, _folders(toolchain.arch)
    abidiff = tree_tools.abidiff(builder.debian, builder.progress)
    tools.require(abidiff.program, after.trust, folder=abidiff.folder)
    with builder.progress.step("comparing the UAPI headers"), gate.scratch() as scratch:
        folder = scratch.root
        machinery = repo.entries(base.id, [*TO_INSTALL, f"arch/{toolchain.arch.srcarch}"])
        repo.extract(base.id, list(machinery), folder)
        for tree in (before, after):
            scratch.remove(*folders)
            repo.extract(tree.id, [one for one in folders if repo.entries(tree.id, [one])], folder)
            if tree is before:
                _exclude_unaffected(scratch, changed)
            commits.commit_folder(folder)
        settings = {"ABIDIFF": abidiff.program, "ARCH": toolchain.arch.srcarch}
        settings |= {"CROSS_COMPILE": toolchain.cross, "CC": f"{toolchain.cross}gcc"}
        words = (f"{key}={value}" for key, value in settings.items())
        command = ["sh", "-c", '"$@" 2>&1; true', "sh", "env", *words, "bash", SCRIPT]
        read = filter(None, [abidiff.folder])
        output = sandbox.run_script([*command, "-i"], cwd=folder, trust=after.trust, read=read)
    if not VERDICT.search(output):
        raise HostError(output.strip())
    state.save(entry / "output", output)


def _exclude_unaffected(scratch: gate.Directory, changed: Iterable[str]) -> None:
    """Keep the script from compiling all thousand headers twice."""
    top = "include/uapi/"
    includes = {
        name.removeprefix(top): re.findall(r"include\s*<(.+?)>", scratch.text(name))
        for name in scratch.walk(top)
        if name.endswith(".h") and scratch.is_file(name)
    }
    affected = {file.partition("uapi/")[2] for file in changed}
    affected |= {name.replace("asm-generic/", "asm/") for name in affected}
    while more := {name for name, used in includes.items() if affected & {*used}} - affected:
        affected |= more
    patterns = (f"^include/{name.replace('.', '[.]')}" for name in includes.keys() - affected)
    excluded = " ".join(filter(PATTERN.fullmatch, sorted(patterns)))
    scratch.write(EXCLUSIONS, f"{scratch.text(EXCLUSIONS)}\nno-header-test += {excluded}\n")


CHECK = Uapi()
