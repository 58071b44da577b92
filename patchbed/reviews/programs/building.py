"""Running the Makefiles of a tree's programs with this host's compilers, which `watch` observes.

Every build begins with a copy of what kbuild has prepared for the base. kbuild compiles again
whatever has moved, so they all take turns in one directory, under the lock of the source.
"""

import os
import re
import shlex
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbed import gate, process, sandbox, steps
from patchbed.debian.libraries import Libraries
from patchbed.errors import HostError
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import BIN
from patchbed.kbuild.make import BuildFailed, Make
from patchbed.kbuild.objects import CLOCK_LAG_NS
from patchbed.kbuild.remote import LOCAL_ONLY
from patchbed.kbuild.tree_tools import Tool
from patchbed.reviews import recipes
from patchbed.reviews.context import Context
from patchbed.reviews.programs import records
from patchbed.source.tree import Tree
from patchbed.toolchain import llvm_suffix

HERE = Path(__file__).parent
WATCHED = "gcc", "cc", "g++", "clang", "bison", "flex", "rustc", "bindgen"
ONLY_CODE = re.compile(r"(?!scripts/).*\.(c|h|S|rs)")  # These files cannot change the config.

Command = tuple[str, ...]  # the arguments of one make


@dataclass(frozen=True)
class Setup:
    """What kbuild prepares for some jobs."""

    goal: str
    off: tuple[str, ...] = ()  # If there are any, it is allyesconfig without these options.
    rustc: Tool | None = None
    rustc_version: str = ""  # rustup's rustc is the same file for every version.


HEADERS = Setup("headers")  # A program may use what its own series adds to the UAPI.


@dataclass(frozen=True)
class Job:
    name: str  # for messages
    commands: tuple[Command, ...]  # They run in turn, until one fails.
    setup: Setup = HEADERS
    folder: str = ""  # Under tools/, where make runs in a copy of that. Empty: the top of the tree.
    skipped: frozenset[str] = frozenset()  # sources that are not compiled. Then nothing is linked.
    libraries: Libraries | None = None

    @property
    def recipe(self) -> list[str]:
        """The commands that do about the same in a plain checkout."""
        config = ["KCONFIG_CONFIG=repro.config", "allyesconfig"] if self.setup.off else []
        lines = [["make", *config, self.setup.goal]]
        for words in self.commands:
            own = (word for word in words if not re.search(r"(^|[= ])/", word))
            lines.append(["make", *(["-C", self.folder] if self.folder else config[:1]), *own])
        return list(map(recipes.wrapped, lines))


@dataclass(frozen=True)
class Outcome:
    printed: list[str] = field(default_factory=list)  # with paths from the top of the tree
    error: str = ""  # the first, if make failed
    read: dict[str, set[int]] = field(default_factory=dict)  # see records.lines_read()


def run(context: Context, job: Job, tree: Tree, *, other: Tree, files: Collection[str]) -> Outcome:
    """Run a job on a tree. Whatever differs in `other` is compiled, even if the base has it."""
    builder, base = context.builder, context.submission.base
    prepared: Path | None = context.once(_objects_of_base, job.setup)
    with _site(builder, tree, job) as site:
        if prepared:
            builder.check_out(base)
            gate.clone(prepared, site.objects)
            gate.retime(site.objects, since=0)
            time.sleep(CLOCK_LAG_NS / 10**9)
        builder.check_out(other)
        builder.check_out(tree)
        error = ""
        differing = tree.repo.changed_files(base.id, tree.id)
        try:
            site.build(is_configured=bool(prepared) and all(map(ONLY_CODE.fullmatch, differing)))
        except BuildFailed as failure:
            error = "\n".join(dict.fromkeys([*failure.error.split("\n"), *failure.lines[-1:]]))
            error = error.strip() or "make failed, and printed nothing"
        made = gate.Directory(site.records)
        if not error and not made.is_file(records.MAKEFILES):
            raise HostError(f"make read no Makefile for {job.name}")
        read = records.lines_read(made, site.tops, files)
        return Outcome(list(map(site.relative, site.printed)), site.relative(error), read)


def _objects_of_base(context: Context, setup: Setup) -> Path | None:
    with suppress(BuildFailed):  # The series may be what fixes the base.
        return _prepared(context.builder, setup, context.submission.base) / "objects"
    return None


@steps.cached("checks", tools=["gcc", "make", "bison", "flex", "bindgen"])
def _prepared(entry: Path, builder: Builder, setup: Setup, base: Tree) -> None:
    step = builder.progress.step("preparing the base for its programs, once")
    with step, _site(builder, base, Job("the base", (), setup)) as site:
        builder.check_out(base)
        site.build(is_configured=False)
        gate.clone(site.objects, entry / "objects")


@contextmanager
def _site(builder: Builder, tree: Tree, job: Job) -> Iterator["_Site"]:
    if tree.trust.sandboxed:
        sandbox.require()
    with tree.repo.locked(builder.progress):
        gate.renew(root := tree.repo.lane_folder / "programs")
        try:
            yield _Site(builder, tree, job, root)
        finally:
            gate.delete(root)


class _Site:
    """The directory in which one job runs."""

    def __init__(self, builder: Builder, tree: Tree, job: Job, root: Path) -> None:
        self._builder, self._tree, self._job, self._root = builder, tree, job, root
        self._files = gate.Directory(root)
        self._copy = Path(tempfile.mkdtemp(prefix="tree-", dir=root))  # No sandbox has seen it yet.
        self.objects, self.records = root / "objects", root / "records"
        self.tops = tree.repo.checkout, self._copy
        self.printed: list[str] = []
        for name in ("objects", "records"):
            self._files.mkdir(name)

    def build(self, *, is_configured: bool) -> None:
        job, setup = self._job, self._job.setup
        self._write_stand_ins()
        self._files.write("skipped", "".join(f"{self._copy / file}\n" for file in job.skipped))
        if job.folder:
            self._copy_tools()
        if setup.rustc and not is_configured:
            self._kbuild("rustavailable")
        if setup.off and not is_configured:
            self._files.write("wanted", "".join(f"CONFIG_{name}=n\n" for name in setup.off))
            self._kbuild(f"KCONFIG_ALLCONFIG={self._root}/wanted", "allyesconfig")
        self._kbuild(setup.goal)
        for command in job.commands:
            if job.folder:
                self._make(self._copy / job.folder, command)
            else:
                self._kbuild(*command)

    def relative(self, text: str) -> str:
        for top in (*self.tops, self.objects):
            text = text.replace(f"{top}/", "")
        return text

    def _write_stand_ins(self) -> None:
        for name in (*WATCHED, "llvm-strip"):
            real = name + llvm_suffix() if name.startswith(("clang", "llvm")) else name
            if name in ("rustc", "bindgen"):
                real = replace(self._job.setup.rustc or Tool(name), name=name).program
            if program := process.which(real):
                words = [str(HERE / "watch"), name, program] if name in WATCHED else [program]
                with self._files.create(f"bin/{name}", 0o755) as script:
                    script.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))

    def _copy_tools(self) -> None:
        """Many of those Makefiles can write only beside their sources."""
        repo = self._tree.repo
        repo.extract(self._tree.id, ["tools"], self._copy)
        for name in repo.list_files(self._tree.id, recursive=False):
            if name != "tools":
                (self._copy / name).symlink_to(repo.checkout / name)

    def _kbuild(self, *arguments: str) -> None:
        # objtool judges objects that are to be linked, and takes longer to build than most jobs.
        variables = [f"O={self.objects}", "CONFIG_OBJTOOL="]
        variables += [] if self._job.setup.rustc else ["RUSTC=no-rustc"]
        self._make(self._tree.repo.checkout, [*variables, *arguments])

    def _make(self, cwd: Path, arguments: Sequence[str]) -> None:
        job, builder = self._job, self._builder
        rustc, libraries = job.setup.rustc, job.libraries
        fetched = [rustc.folder if rustc else None, libraries.root if libraries else None]
        flags = libraries.flags if libraries else []
        is_hosted = job.setup == HEADERS and HEADERS.goal not in arguments
        env = {
            "PATH": f"{self._root}/bin{os.pathsep}{os.environ['PATH']}",
            "PATCHBED_PATH": os.environ["PATH"],
            "PATCHBED_RECORDS": str(self.records),
            "PATCHBED_SKIPPED": str(self._root / "skipped"),
            "PATCHBED_UNLINKED": str(cwd) if job.skipped else "",
            "PATCHBED_FLAGS": " ".join([f"-isystem{self.objects}/usr/include"] * is_hosted + flags),
            "PATCHBED_LISTING": str(self.records / records.MAKEFILES),
            "MAKEFILES": str(BIN / "listing.mk"),
            **({"PKG_CONFIG_PATH": libraries.pkg_config_path} if libraries else {}),
        }
        make = Make(
            job.name,
            cwd=cwd,
            jobs=builder.jobs or LOCAL_ONLY.jobs(),
            log=builder.log,
            trust=self._tree.trust,
            env=env,
            read=[BIN, HERE, self._root, *self.tops, *filter(None, fetched)],
            write={path: path for path in (self.objects, self.records, self._copy)},
        )
        make.run("--keep-going", "--output-sync=target", *arguments, on_line=self.printed.append)
