"""From what the user asked for to a selected kernel. Input is checked before any compiling."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from patchbed import arch, cache, doctor
from patchbed.errors import BadInput
from patchbed.kbuild import fitting, prebuilt, selection
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Prebuilt
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments, reach
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import origin, saves, series, stacking, worktree
from patchbed.source.bases.finder import BaseNotFound, Finder
from patchbed.source.bases.pins import Pins
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.source.worktree import Worktree
from patchbed.toolchain import Toolchain
from patchbed.trust import Sandboxing
from patchbed.workspace import PROGRAM, Workspace


def bases(workspace: Workspace) -> list[str]:
    """The bases that some series has patches for, newest first."""
    found = {base for one in series.available(workspace).values() for base in one.bases}
    return sorted({BuildSettings.base, *found}, key=series.version, reverse=True)


def select(
    workspace: Workspace,
    wanted: BuildSettings,
    progress: Progress,
    *,
    bare: bool = False,
    fresh: bool = False,
    settings: BuildSettings | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Build:
    """Build a kernel, or find it in the cache, and select it. If that fails, none is selected.

    A `bare` request names neither a tree nor a series, and so gets what is being edited.
    `settings` is what `wanted` was before any flag changed it. `meanwhile` is as for a Builder.
    """
    settings = settings or wanted
    flags = (*(() if bare else _tree_flags(wanted)), *_kernel_flags(wanted, settings))
    request = selection.Request(flags, wanted.source)
    saved = saves.announced.pop() if saves.announced else None

    def beside_compiler() -> None:
        meanwhile()
        if saved:
            saved.check()

    def build() -> Build:
        return _build(
            workspace, wanted, settings, progress, bare=bare, fresh=fresh, meanwhile=beside_compiler
        )

    with selection.replacing(workspace, request, progress):
        cache.release_kernels()
        kernel = saved.relied_on_by(build) if saved else build()
        selection.save(workspace, kernel)
    return kernel


def select_prebuilt(workspace: Workspace, paths: Sequence[Path], progress: Progress) -> Prebuilt:
    flags = tuple(word for path in paths for word in ("--kernel", str(path)))
    with selection.replacing(workspace, selection.Request(flags, ""), progress):
        cache.release_kernels()
        kernel = dataclasses.replace(prebuilt.take(paths, progress), flags=flags)
        selection.save(workspace, kernel)
    return kernel


def _build(
    workspace: Workspace,
    wanted: BuildSettings,
    settings: BuildSettings,
    progress: Progress,
    *,
    bare: bool,
    fresh: bool,
    meanwhile: Callable[[], None],
) -> Build:
    editing = worktree.in_use(workspace.trees)
    if bare and editing:
        wanted = _as_edited(wanted, editing)
    stack = stack_for(workspace, wanted)
    target_for(workspace, wanted, stack)  # Refuse a bad config before any download.
    try:
        tree = base_tree(workspace, wanted, progress)
    except BaseNotFound as error:
        if not (bare and editing):
            raise
        advice = f"That is the base of the edited {wanted.series}. To move it: {PROGRAM} rebase"
        raise error.advising(f"{advice} --base NAME") from None

    edited = {}
    for one in (one for one in stack if one.name in editing):
        name = one.name
        if (base := editing[name].base().version) == tree.base:
            progress.say(f"taking {name} from {editing[name].path}, as it stands")
            edited[name] = editing[name].changes(one, tree, progress)
        else:
            progress.say(f"taking {name} from patches/: {editing[name].path} is on {base}")
    stack = stacking.match(workspace, stack, tree, progress, edited).series
    target = target_for(workspace, wanted, stack, tree.base)
    tree = stacking.applied(tree, stack, progress, edited)
    folders = (*(editing[name].path for name in reversed(edited)), *tree.user_folders)
    tree = dataclasses.replace(tree, user_folders=folders)

    doctor.require(doctor.to_build(target.toolchain))
    builder = builder_for(workspace, wanted, progress)
    if wanted.reach:
        places = reach.parse(wanted.reach, tree)
        ways = fitting.ways_to(builder, target, places, tree, start=tree)
        target = fitting.reaching(target, ways, progress, required=True)
    exactly = dataclasses.replace(wanted, base=tree.pinned)
    flags = (*_tree_flags(exactly), *_kernel_flags(wanted, settings))
    kernel = dataclasses.replace(builder, fresh=fresh, meanwhile=meanwhile).build(target, tree)
    return dataclasses.replace(kernel, flags=flags)


def builder_for(workspace: Workspace, wanted: BuildSettings, progress: Progress) -> Builder:
    return Builder.of(wanted, workspace.build / "build.log", progress)


def target_for(
    workspace: Workspace, wanted: BuildSettings, stack: Sequence[Series], base: str = ""
) -> Target:
    """Without `base`, the tree's X.Y, a series gives only its fragments for every version."""
    toolchain = Toolchain(arch.find(wanted.arch), wanted.llvm, tuple(wanted.make))
    config = fragments.gather(
        workspace,
        toolchain.arch,
        series=[path for one in stack for path in one.fragments(base)],
        profile=wanted.profile,
        extra=wanted.config,
    )
    return Target(toolchain, config)


def base_tree(workspace: Workspace, wanted: BuildSettings, progress: Progress) -> Tree:
    """The tree before any series."""
    if wanted.source:
        return origin.from_user(wanted.source, wanted.ref, progress, Sandboxing.of(wanted))
    if wanted.ref:
        raise BadInput("--ref needs --source")
    return Finder(wanted, Pins(workspace.pins), progress).tree()


def _tree_flags(wanted: BuildSettings) -> list[str]:
    """The flags that name this tree and its series."""
    flags = ["--source", wanted.source] if wanted.source else ["--base", wanted.base]
    flags += ["--ref", wanted.ref] if wanted.ref else []
    return flags + (["--series", wanted.series] if wanted.series else [])


def _kernel_flags(wanted: BuildSettings, settings: BuildSettings) -> list[str]:
    """The flags that ask for this kernel again, in a workspace with these settings."""
    flags = []
    if {wanted.arch, settings.arch} != {BuildSettings.arch}:
        flags += ["--arch", wanted.arch]
    if wanted.profile or settings.profile:
        flags += ["--profile", wanted.profile or "none"]
    for name in ("config", "make", "reach"):
        items, usual = getattr(wanted, name), getattr(settings, name)
        for item in items if items[: len(usual)] == usual else ["none", *items]:
            flags += [f"--{name}", item]
    if wanted.llvm or settings.llvm:
        flags.append("--llvm" if wanted.llvm else "--no-llvm")
    if wanted.sandbox_all:
        flags.append("--sandbox")
    elif (wanted.sandbox, wanted.sandbox_all) != (settings.sandbox, settings.sandbox_all):
        flags.append("--no-sandbox")
    return flags


def stack_for(workspace: Workspace, wanted: BuildSettings) -> list[Series]:
    available = series.available(workspace)
    names = wanted.series.replace(",", " ").split()
    if not names and not wanted.source:
        names = [name for name, one in available.items() if one.default]
    elif [name.lower() for name in names] == ["none"]:
        names = []
    return series.select(available, names)


def _as_edited(wanted: BuildSettings, editing: Mapping[str, Worktree]) -> BuildSettings:
    edited = [tree.base() for tree in editing.values()]
    (version, source, ref), *others = {(one.version, one.source, one.ref) for one in edited}
    base, *other_releases = {one.pinned for one in edited if one.pinned} or {version}
    if others or other_releases:
        raise BadInput(
            f"{' and '.join(editing)} are being edited on different trees. "
            "Say what to build, with --series and --base or --source."
        )
    return dataclasses.replace(
        wanted, series=",".join(editing), base=base, source=source, ref=ref, refresh=False
    )
