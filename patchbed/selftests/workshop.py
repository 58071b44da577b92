"""Files out of a kernel's tree, and running their Makefiles.

The files come from git and not from the checkout, which builds switch between trees.
"""

import dataclasses
import functools
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, doctor, process, sandbox
from patchbed.errors import BadInput, HostError
from patchbed.kernel import kbuild
from patchbed.kernel.build import Builder
from patchbed.kernel.farm import ALONE, Farm
from patchbed.kernel.image import Kernel
from patchbed.progress import Progress
from patchbed.toolchain import llvm_suffix, version
from patchbed.tree import apply
from patchbed.tree.source import Tree

RECIPE = 1  # Raise it when the same inputs should give a different cache entry.
SELFTESTS = "tools/testing/selftests"
SHARED = ("tools/arch", "tools/build", "tools/include", "tools/lib", "tools/scripts")


class MakeFailed(HostError):
    def __init__(self, lines: list[str], log: Path) -> None:
        self.lines = lines
        super().__init__(f"the selftests do not build\n{kbuild.first_error(lines)}\nLog: {log}")


@dataclass(frozen=True)
class Workshop:
    kernel: Kernel
    jobs: int
    log: Path
    progress: Progress
    farm: Farm = ALONE  # for kernels alone: its hosts need not have our clang

    @classmethod
    def beside(cls, builder: Builder, kernel: Kernel) -> "Workshop":
        log = builder.log.with_name("selftests.log")
        return cls(kernel, builder.jobs, log, builder.progress, builder.farm)

    @property
    def tree(self) -> Tree:
        return self.kernel.made_from().tree

    @property
    def builder(self) -> Builder:
        return Builder.of(
            self.kernel, jobs=self.jobs, log=self.log, progress=self.progress, farm=self.farm
        )

    @functools.cached_property
    def kconfigs(self) -> Path:
        """A folder with all the tree's Kconfig files."""
        files = self.tree.repo.git("ls-tree", "-rz", "--name-only", self.tree.id).split("\0")
        return self.export(file for file in files if "/Kconfig" in f"/{file}")

    def without_series(self) -> "Workshop":
        """For the kernel that the tree gave before any series, built now if need be."""
        builder = self.builder.without_insisting()
        return dataclasses.replace(self, kernel=builder.build(apply.without_series(self.tree)))

    def export(self, paths: Iterable[str]) -> Path:
        """A folder, only to be read, with those of the paths that the tree has."""
        repo = self.tree.repo
        literal = (f":(literal){path}" for path in paths)
        rows = repo.git("ls-tree", "-z", self.tree.id, "--", *literal).split("\0")[:-1]

        def fill(entry: Path) -> None:
            if present := [":(literal)" + row.partition("\t")[2] for row in rows]:
                archive = entry / ".tar"
                repo.git("archive", f"--output={archive}", self.tree.id, "--", *present)
                process.run(["tar", "-xf", archive, "--no-same-owner"], cwd=entry)
                archive.unlink()

        return cache.entry("selftest-sources", cache.digest(rows), fill, self.progress)

    def made(self, what: str, key: object, make: Callable[[Path, Path], None]) -> Path:
        """A cache entry, which make(scratch, entry) fills. A stranger's serves that one alone."""
        if not self.kernel.toolchain.arch.native:
            raise BadInput(f"{what} cannot be built for {self.kernel.arch} on this host")
        doctor.require(doctor.to_build_selftests())

        def fill(entry: Path) -> None:
            if self.kernel.confined:
                sandbox.require()
            self.progress.say(f"building {what} (log: {self.log})")
            (scratch := entry / ".scratch").mkdir()
            try:
                make(scratch, entry)
            finally:
                process.run(["chmod", "-R", "u+rwX", scratch])
                shutil.rmtree(scratch)

        compilers = version("gcc"), version(f"clang{llvm_suffix()}")
        digest = cache.digest(RECIPE, key, compilers, self.tree.strangers)
        return cache.entry("selftests", digest, fill, self.progress)

    def make(self, scratch: Path, folder: str, *arguments: str, read: Sequence[Path] = ()) -> str:
        """Run make in a folder of a scratch tree, and return what it printed."""
        jobs = self.jobs or ALONE.jobs()
        command = ["make", f"-j{jobs}", "--output-sync=target", *arguments]
        cwd = sandbox.inside(scratch, folder)
        # No scratch tree lasts. ccache shares their objects, if their paths are kept out of it.
        env = kbuild.environment(confined=self.kernel.confined) | {
            "CCACHE_BASEDIR": str(scratch),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        }
        if self.kernel.confined:
            seen = [kbuild.ccache(), *read]
            command = sandbox.wrap(command, cwd=cwd, read=seen, write={scratch: scratch})

        self.log.parent.mkdir(parents=True, exist_ok=True)
        status, lines = process.logged(command, self.log, cwd=cwd, env=env)
        if status < 0 or any(map(kbuild.NOT_THE_CODE.search, lines)):
            raise HostError(str(MakeFailed(lines, self.log)))
        if status:
            raise MakeFailed(lines, self.log)
        return "\n".join(lines)


def copy(source: Path, scratch: Path, *, without: Callable[[Path], bool] | None = None) -> None:
    """Lay out exported files for make, with their links as links."""

    def ignore(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if without and without(Path(folder, name))]

    shutil.copytree(source, scratch, symlinks=True, ignore=ignore, dirs_exist_ok=True)


def keep(root: Path, path: Path, target: Path) -> None:
    """Take a file or folder out of a tree, but nothing that its links reach outside that."""
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            kept = target / file.relative_to(path)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sandbox.inside(root, file), kept)


def text(root: Path, path: Path) -> str:
    """A file of a tree, or nothing if there is none."""
    return sandbox.inside(root, path).read_text(errors="replace") if path.is_file() else ""
