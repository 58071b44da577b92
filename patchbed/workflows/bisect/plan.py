"""From what the user asked to bisect to the history, and how each commit of it is built."""

from patchbed import doctor
from patchbed.errors import unknown
from patchbed.guest import boot_flags
from patchbed.kbuild import request, series_base
from patchbed.kbuild.builder import Builder
from patchbed.progress import Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source import series
from patchbed.workflows.bisect import history
from patchbed.workflows.bisect.history import History
from patchbed.workspace import Workspace


def for_range(
    workspace: Workspace, wanted: BuildSettings, good: str, bad: str, progress: Progress
) -> tuple[History, Builder]:
    stack = request.stack_for(workspace, wanted)
    commits = history.of_range(
        wanted.source, good, bad, stack, progress, confined=wanted.sandbox_all
    )
    version = commits.tree_at(commits.bad).base if stack else ""
    return commits, _ready(request.builder_for(workspace, wanted, stack, progress, version))


def for_series(
    workspace: Workspace, wanted: BuildSettings, good_patch: int, progress: Progress
) -> tuple[History, Builder]:
    if wanted.series not in (known := series.available(workspace)):
        raise unknown("series", wanted.series, known)
    base = series_base.find(workspace, known[wanted.series], wanted, progress, declared=True)
    patches = history.of_series(base, good_patch, progress)
    builder = request.builder_for(workspace, wanted, base.stack, progress, base.tree.base)
    # An option that the series asks for may only come with a later patch.
    return patches, _ready(builder.with_optional(on=base.stack[-1].fragments(base.tree.base)))


def guest_settings(
    workspace: Workspace, settings: VmSettings, history: History, builder: Builder
) -> VmSettings:
    """With the last `boot`'s flags. But confined code gets neither the network nor a share."""
    tree = history.tree_at(history.bad)
    settings = boot_flags.apply(
        workspace, settings, builder.toolchain.arch.name, tree.untrusted_series
    )
    return settings.isolated() if builder.confines(tree) else settings


def _ready(builder: Builder) -> Builder:
    doctor.require(doctor.to_build(builder.toolchain))
    return builder
