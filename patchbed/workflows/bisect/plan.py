"""From what the user asked to bisect to the history, and how each commit of it is built."""

from patchbed import doctor
from patchbed.errors import unknown
from patchbed.guest import boot_flags
from patchbed.kbuild import request, series_base
from patchbed.kbuild.targets import Target
from patchbed.progress import Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source import series
from patchbed.trust import Sandboxing
from patchbed.workflows.bisect import history
from patchbed.workflows.bisect.history import History
from patchbed.workspace import Workspace


def for_range(
    workspace: Workspace, wanted: BuildSettings, good: str, bad: str, progress: Progress
) -> tuple[History, Target]:
    stack = request.stack_for(workspace, wanted)
    commits = history.of_range(wanted.source, good, bad, stack, progress, Sandboxing.of(wanted))
    version = commits.tree_at(commits.bad).base if stack else ""
    return commits, _ready(request.target_for(workspace, wanted, stack, version))


def for_series(
    workspace: Workspace, wanted: BuildSettings, good_patch: int, progress: Progress
) -> tuple[History, Target]:
    if wanted.series not in (known := series.available(workspace)):
        raise unknown("series", wanted.series, known)
    base = series_base.find(workspace, known[wanted.series], wanted, progress, declared=True)
    patches = history.of_series(base, good_patch, progress)
    target = request.target_for(workspace, wanted, base.stack, base.tree.base)
    # An option that the series asks for may only come with a later patch.
    return patches, _ready(target.lenient(base.stack[-1].fragments(base.tree.base)))


def guest_settings(
    workspace: Workspace, settings: VmSettings, history: History, target: Target
) -> VmSettings:
    """Add the last `boot`'s flags. Sandboxed code gets neither the network nor a share."""
    tree = history.tree_at(history.bad)
    settings = boot_flags.apply(workspace, settings, target.arch.name, tree.trust)
    return settings.isolated() if tree.trust.sandboxed else settings


def _ready(target: Target) -> Target:
    doctor.require(doctor.to_build(target.toolchain))
    return target
