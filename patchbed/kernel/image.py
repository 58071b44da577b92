"""A finished kernel, and the workspace's choice of one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patchbed import cache, files
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kernel.fragments import Config, Option
from patchbed.toolchain import Toolchain
from patchbed.tree.repo import Repo
from patchbed.tree.source import Tree
from patchbed.workspace import PROGRAM, Workspace


@dataclass(frozen=True)
class Inputs:
    """What a kernel was made from, for making more that belongs with it."""

    tree: Tree
    config: Config

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Inputs":
        tree, config = _tupled(saved["tree"]), saved["config"]
        minimal, extra = (tuple(Option(**o) for o in config[part]) for part in ("minimal", "extra"))
        tree["repo"] = Repo(Path(tree["repo"]["path"]))
        in_tree = tuple(config.get("in_tree", ()))  # An older selection has none.
        return cls(Tree(**tree), Config(minimal, extra, config["profile"], in_tree))


@dataclass(frozen=True)
class Kernel:
    path: Path  # its cache entry
    release: str
    build_id: str
    arch: str
    llvm: bool
    base: str
    series: tuple[str, ...]
    origin: str
    tree: str
    confined: bool = False  # Scripts from its tree run in the sandbox.
    inputs: Inputs | None = None  # An older selection has none.
    flags: tuple[str, ...] = ()  # those of a `build` that selects it, if one did
    tools: tuple[tuple[str, str], ...] = ()  # those that made it, with their versions

    def made_from(self) -> Inputs:
        if not (self.inputs and self.inputs.tree.repo.git_dir.exists()):
            raise BadInput(
                f"the source of {self} is not at hand. Run `{PROGRAM} build` for it again."
            )
        cache.hold(self.inputs.tree.repo.path)
        return self.inputs

    @property
    def toolchain(self) -> Toolchain:
        return Toolchain(ARCHES[self.arch], self.llvm)

    @property
    def image(self) -> Path:
        return self.path / ARCHES[self.arch].image

    @property
    def vmlinux(self) -> Path:
        return self.path / "vmlinux"

    @property
    def properties(self) -> dict[str, str]:
        """For a test's results."""
        names = "release", "build_id", "arch", "origin", "tree"
        return {name: getattr(self, name) for name in names} | {"series": ",".join(self.series)}

    def __str__(self) -> str:
        patches = f"with {', '.join(self.series)}" if self.series else "with no series"
        return f"Linux {self.release} {self.arch}{' (llvm)' * self.llvm} {patches}"


def last_built(workspace: Workspace) -> Kernel | None:
    if not (saved := files.load(workspace.selection)):
        return None
    saved["path"] = Path(saved["path"])
    saved["inputs"] = saved.get("inputs") and Inputs.load(saved["inputs"])
    return Kernel(**_tupled(saved))


def selected(workspace: Workspace) -> Kernel:
    """The kernel that the other tasks follow."""
    if not (kernel := last_built(workspace)):
        raise BadInput(f"no kernel has been built in this workspace. Run: {PROGRAM} build")
    if not cache.whole(kernel.path):
        raise BadInput(
            f"{kernel} is no longer whole in the cache. Run `{PROGRAM} build` for it again."
        )
    return kernel


def _tupled(saved: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: object) -> object:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {key: frozen(value) for key, value in saved.items()}
