"""What boots (a Kernel), and a kernel together with what it was built from (a Build)."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import cache
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments
from patchbed.kconfig.fragments import Config
from patchbed.source.tree import Tree
from patchbed.toolchain import Toolchain
from patchbed.trust import USER, Trust
from patchbed.workspace import PROGRAM


@dataclass(frozen=True)
class Kernel:
    """An image and its modules. It knows nothing of how they were made."""

    path: Path  # its cache entry
    release: str
    build_id: str  # Empty if it is not known.
    arch: str
    # Of the `build` command that selected it, if one did.
    flags: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def image(self) -> Path:
        return self.path / ARCHES[self.arch].image

    @property
    def modules(self) -> Path:
        """The folder that has lib/modules/. It is missing if there are no modules."""
        return self.path / "root"

    @property
    def dot_config(self) -> Path:
        """Only a Build is sure to have one."""
        return self.path / "config"

    def read_options(self) -> dict[str, str]:
        """Return the values in its config. None is known of a kernel that has no config."""
        return fragments.values(self.dot_config) if self.dot_config.exists() else {}

    @property
    def version(self) -> tuple[int, ...]:
        """The first three numbers of its release."""
        return (*map(int, re.findall(r"\d+", self.release)), 0)[:3]

    @property
    def trust(self) -> Trust:
        return USER

    @property
    def cache_key(self) -> object:
        return self.path

    @property
    def properties(self) -> dict[str, str]:
        """What identifies it in a run's results."""
        return {"release": self.release, "build_id": self.build_id, "arch": self.arch}

    def __str__(self) -> str:
        return f"Linux {self.release} {self.arch}"


@dataclass(frozen=True)
class Prebuilt(Kernel):
    """A kernel that the user has brought."""

    origin: str

    @property
    def properties(self) -> dict[str, str]:
        return super().properties | {"origin": self.origin}


@dataclass(frozen=True)
class Build(Kernel):
    """A kernel that patchbed built: it also has a tree, a config, vmlinux and headers."""

    tree: Tree
    config: Config
    llvm: bool = False
    variables: tuple[str, ...] = ()  # of --make
    tools: tuple[tuple[str, str], ...] = ()  # the programs that made it, with their versions

    @classmethod
    def of(cls, kernel: Kernel, *, needed_by: str) -> "Build":
        if not isinstance(kernel, Build):
            raise BadInput(
                f"{needed_by} needs the kernel's source and vmlinux, and {kernel} came through "
                f"--kernel without them. To build it: {PROGRAM} build --source TREE --config FILE"
            )
        return kernel

    def require_tree(self) -> Tree:
        """Its tree, which is then kept in the cache until this process ends."""
        if not self.tree.repo.git_dir.exists():
            raise BadInput(
                f"the source of {self} is no longer in the cache. Run `{PROGRAM} build` again."
            )
        cache.hold(self.tree.repo.path)
        return self.tree

    @property
    def base(self) -> str:
        return self.tree.base

    @property
    def series(self) -> tuple[str, ...]:
        return self.tree.series

    @property
    def origin(self) -> str:
        return self.tree.origin

    @property
    def toolchain(self) -> Toolchain:
        return Toolchain(ARCHES[self.arch], self.llvm, self.variables)

    @property
    def vmlinux(self) -> Path:
        return self.path / "vmlinux"

    @property
    def target(self) -> Target:
        return Target(self.toolchain, self.config)

    @property
    def trust(self) -> Trust:
        return self.tree.trust

    @property
    def cache_key(self) -> object:
        return self.path, self.tree

    @property
    def properties(self) -> dict[str, str]:
        source = {"origin": self.origin, "tree": self.tree.id, "series": ",".join(self.series)}
        return super().properties | source

    def __str__(self) -> str:
        compiler = " (llvm)" if self.llvm else ""
        return f"{super().__str__()}{compiler} with {', '.join(self.series) or 'no series'}"
