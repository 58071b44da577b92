"""A finished kernel, and the workspace's choice of one."""

from dataclasses import dataclass
from pathlib import Path

from patchbed import files
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kernel.toolchain import Toolchain
from patchbed.workspace import Workspace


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

    @property
    def toolchain(self) -> Toolchain:
        return Toolchain(ARCHES[self.arch], self.llvm)

    @property
    def image(self) -> Path:
        return self.path / ARCHES[self.arch].image

    @property
    def vmlinux(self) -> Path:
        return self.path / "vmlinux"

    def __str__(self) -> str:
        patches = f"with {', '.join(self.series)}" if self.series else "with no series"
        return f"Linux {self.release} {self.arch}{' (llvm)' * self.llvm} {patches}"


def last_built(workspace: Workspace) -> Kernel | None:
    if not (saved := files.load(workspace.selection)):
        return None
    return Kernel(**saved | {"path": Path(saved["path"]), "series": tuple(saved["series"])})


def selected(workspace: Workspace) -> Kernel:
    """The kernel that the other tasks follow."""
    if not (kernel := last_built(workspace)):
        raise BadInput("no kernel has been built in this workspace. Run: invoke build")
    if not kernel.image.exists():
        raise BadInput(f"{kernel} is no longer in the cache. Run `invoke build` for it again.")
    return kernel
