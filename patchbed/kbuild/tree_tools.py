"""The pahole, sparse and abidiff that a tree needs: the host's if they will do, or Debian's."""

import functools
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import cache, doctor, fingerprints, gate, sandbox, toolchain
from patchbed.debian import programs
from patchbed.debian.archive import Archive
from patchbed.debian.programs import Program
from patchbed.errors import HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source.tree import Tree
from patchbed.trust import Trust

REQUIREMENTS = "Documentation/process/changes.rst"
SPARSE_TEST = "scripts/checker-valid.sh"  # kbuild leaves sparse out unless this prints 1.

# In the order in which they are tried.
PAHOLES = tuple(Program("usr/bin/pahole", "pahole", suite) for suite in ("trixie", "sid"))
SPARSE = Program("usr/bin/sparse", "sparse", "sid", libc_only=True)
ABIDIFF = Program("usr/bin/abidiff", "abigail-tools", "trixie")


@dataclass(frozen=True)
class Tool:
    name: str
    folder: Path | None = None  # its cache entry, if it is from Debian

    @classmethod
    def fetch(cls, program: Program, archive: Archive, progress: Progress, for_: object) -> "Tool":
        launcher = programs.fetch(program, archive, progress, for_=for_)
        return cls(program.name, cache.entry_of(launcher))

    @property
    def program(self) -> str:
        return str(self.folder / "bin" / self.name) if self.folder else self.name

    @property
    def cache_key(self) -> object:
        return self.folder or fingerprints.of_tool(self.name)

    def version(self) -> str:
        return toolchain.version(self.program)


@dataclass(frozen=True)
class Demands:
    """What a tree asks of the tools."""

    pahole: doctor.Need
    sparse_test: str  # a shell script, or nothing

    @classmethod
    def of(cls, tree: Tree) -> "Demands":
        return cls.parse(_read(tree, REQUIREMENTS), _read(tree, SPARSE_TEST))

    @classmethod
    def of_folder(cls, folder: Path) -> "Demands":
        files = gate.Directory(folder, inner_links=True)
        return cls.parse(files.text(REQUIREMENTS), files.text(SPARSE_TEST))

    @classmethod
    def parse(cls, requirements: str, sparse_test: str) -> "Demands":
        row = re.search(r"^pahole +(\d+)\.(\d+)", requirements, re.MULTILINE)
        asked = (int(row[1]), int(row[2])) if row else ()
        return cls(replace(doctor.PAHOLE, minimum=max(doctor.PAHOLE.minimum, asked)), sparse_test)

    def pahole_problem(self, tool: Tool) -> str | None:
        return replace(self.pahole, name=tool.program).problem()

    def sparse_problem(self, tool: Tool, trust: Trust) -> str | None:
        if problem := replace(doctor.SPARSE, name=tool.program).problem():
            return problem
        if not self.sparse_test:
            return None
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test").write_text(self.sparse_test)
            command, read = ["sh", "test", tool.program], filter(None, [tool.folder])
            try:
                answer = sandbox.run_script(command, cwd=Path(folder), trust=trust, read=read)
            except CommandFailed:
                answer = ""
        return None if answer.strip() == "1" else f"refused by {SPARSE_TEST}"


def pahole(tree: Tree, archive: Archive, progress: Progress) -> Tool:
    demands, tool = Demands.of(tree), Tool("pahole")
    if not (problem := demands.pahole_problem(tool)):
        return tool
    minimum = ".".join(map(str, demands.pahole.minimum))
    cause = "Debian has none that is new enough"
    try:
        for program in PAHOLES:
            tool = Tool.fetch(program, archive, progress, minimum)
            if not demands.pahole_problem(tool):
                return tool
    except HostError as error:
        cause = f"fetching Debian's failed: {error}"
    raise HostError(
        f"Linux {tree.base} needs pahole {minimum}. This host's is {problem}, and {cause}\n"
        f"Put pahole {minimum} or later first on PATH."
    )


def sparse(tree: Tree, archive: Archive, progress: Progress) -> Tool:
    """If Debian's cannot be had, this is the host's all the same: a build can do without."""
    demands, hosts = Demands.of(tree), Tool("sparse")
    if not (problem := demands.sparse_problem(hosts, tree.trust)):
        return hosts
    try:
        return Tool.fetch(SPARSE, archive, progress, demands.sparse_test)
    except HostError as error:
        progress.say(f"this host's sparse is {problem}, and fetching Debian's failed: {error}")
        return hosts


def abidiff(archive: Archive, progress: Progress) -> Tool:
    need = doctor.Need(ABIDIFF.name, ABIDIFF.package, minimum=(2, 4))  # as check-uapi.sh has it
    return Tool.fetch(ABIDIFF, archive, progress, None) if need.problem() else Tool(ABIDIFF.name)


@functools.lru_cache(maxsize=16)
def _read(tree: Tree, path: str) -> str:
    return tree.repo.read(tree.id, path)
