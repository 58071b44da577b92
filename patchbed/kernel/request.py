"""From what the user asked for to a kernel. All that can be checked early is."""

from pathlib import Path

from patchbed import arch, doctor, files
from patchbed.errors import BadInput, unknown
from patchbed.kernel import fragments
from patchbed.kernel.build import build
from patchbed.kernel.image import Kernel
from patchbed.kernel.toolchain import Toolchain
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.tree import series, source, tarball
from patchbed.tree.apply import apply
from patchbed.workspace import Workspace


def bases(workspace: Workspace) -> list[str]:
    """The bases that some series has patches for, newest first."""
    found = {base for one in series.load_all(workspace.patches).values() for base in one.bases}
    return sorted({BuildSettings.base, *found}, key=series.version, reverse=True)


def select(workspace: Workspace, wanted: BuildSettings, progress: Progress) -> Kernel:
    """Build a kernel, or find it in the cache, and make it the workspace's selection."""
    toolchain = Toolchain(arch.find(wanted.arch), wanted.llvm)
    stack = _stack(workspace, wanted)
    config = fragments.gather(
        workspace.fragments,
        toolchain.arch,
        series=[path for one in stack for path in one.fragments],
        profile=wanted.profile,
        extra=wanted.config,
    )
    tree = apply(_source(workspace, wanted, progress), stack, progress)
    doctor.require(doctor.to_build(toolchain))
    log = workspace.build / "build.log"
    kernel = build(tree, config, toolchain, jobs=wanted.jobs, log=log, progress=progress)
    files.save(workspace.selection, kernel)
    return kernel


def _stack(workspace: Workspace, wanted: BuildSettings) -> list[series.Series]:
    available = series.load_all(workspace.patches)
    names = wanted.series.replace(",", " ").split()
    if not names and not wanted.source:
        names = [name for name, one in available.items() if one.default]
    elif [name.lower() for name in names] == ["none"]:
        names = []
    return series.select(available, names)


def _source(workspace: Workspace, wanted: BuildSettings, progress: Progress) -> source.Tree:
    if wanted.source:
        return source.from_user(wanted.source, wanted.ref, progress)
    if wanted.ref:
        raise BadInput("--ref needs --source")
    if wanted.base not in (known := bases(workspace)):
        raise unknown("base", wanted.base, known)
    path = tarball.find(
        wanted.base, tarballs=Path(wanted.tarballs), mirror=wanted.mirror, progress=progress
    )
    return source.from_tarball(path, progress)
