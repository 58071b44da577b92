"""The task that chooses the kernel."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import dumps
from pathlib import Path
from typing import Any

from invoke.context import Context

from patchbed import eviction, preloading
from patchbed.arch import find as find_arch
from patchbed.errors import BadInput, Error
from patchbed.progress import SILENT, Progress
from patchbed.settings import extended
from patchbed.tasks.base import build_settings, existing, given, task, vm_settings, workspace
from patchbed.tasks.output import ShownProgress, say

BOOTING_TASKS = frozenset({"boot", "run", "shell", "test"})
TREE_FLAGS = {
    "base": "the kernel: X.Y, X.Y.Z, X.Y-rcN, mainline, stable or next",
    "refresh": "look for a newer release of the base, if its name is one that moves",
    "source": "another tree: a directory, taken as it stands, or a git URL",
    "ref": "the branch, tag or commit of --source, or of the checkout that you are in",
}
KERNEL_FLAGS = {
    "arch": "x86_64, arm64 or riscv64 (default: the host's)",
    "profile": "a fragment under kernel-config/profiles/, by name, or none",
    "config": "CONFIG_X=y, a fragment, a .config or a defconfig's name; may be repeated. Or none",
    "make": "a variable for make, such as CC=gcc-14 or W=1; may be repeated. Or none",
    "sandbox": "run every tree in the sandbox, or none (default: only imported series)",
}


@task(
    repeatable=["config", "make", "kernel", "reach"],
    reach="turn on what compiles FILE or FILE:LINE of the tree; may be repeated. Or none",
    kernel="build nothing, and select this: an object tree, an image, or each .deb of a kernel",
    series="series under patches/, as A,B, or none (default: the edited, or the shipped ones)",
    llvm="build with clang and lld",
    fresh="reuse no object, link or BTF, and replace those that the cache has",
    **TREE_FLAGS,
    **KERNEL_FLAGS,
)
def build(
    c: Context,
    base: str = "",
    arch: str = "",
    series: str = "",
    profile: str = "",
    config: list[str] | None = None,
    make: list[str] | None = None,
    llvm: bool | None = None,
    source: str = "",
    ref: str = "",
    sandbox: bool | None = None,
    refresh: bool | None = None,
    kernel: list[str] | None = None,
    reach: list[str] | None = None,
    fresh: bool = False,
) -> None:
    """Apply series, configure and build a kernel. The other tasks then use it."""
    if kernel:
        others = base, arch, series, profile, config, make, llvm, source, ref, sandbox, reach, fresh
        if any(others):
            raise BadInput("--kernel takes a kernel as it is, so leave out build's other flags")
        _select_prebuilt(c, [path.resolve() for path in existing(kernel)])
        return
    flags = tree_flags(base, source, ref) | kernel_flags(c, arch, profile, config, make, sandbox)
    flags["reach"] = extended(build_settings(c).reach, reach)
    bare = not (base or source or ref or series)
    select(c, bare=bare, fresh=fresh, **flags, **given(series=series, llvm=llvm, refresh=refresh))


@task(output="where to write it (default: the top of your tree, or else the current directory)")
def compile_commands(c: Context, output: str = "") -> None:
    """Write a compile_commands.json of the selected kernel, for clangd."""
    from patchbed.kbuild import compile_commands, selection
    from patchbed.tasks.running import builder_for

    kernel = selection.selected_build(workspace(c), needed_by="compile-commands")
    folders = kernel.tree.user_folders
    path = Path(output or (folders[0] if folders else ".")).expanduser()
    path = path / compile_commands.NAME if path.is_dir() else path
    if not path.parent.is_dir():
        raise BadInput(f"there is no directory {path.parent}")
    top, commands = compile_commands.of(kernel, builder_for(c))
    path.write_text(dumps(commands, indent=1) + "\n")
    say(f"wrote {path}, for {len(commands)} files of {top}")


def tree_flags(base: str, source: str, ref: str) -> dict[str, Any]:
    if base and source:
        raise BadInput("--base and --source both name a tree. Give one of them.")
    # Either one replaces the tree that the settings name.
    cleared = {"source": "", "ref": ""} if base or source else {}
    return cleared | given(base=base, source=source, ref=ref)


def kernel_flags(
    c: Context,
    arch: str,
    profile: str,
    config: list[str] | None,
    make: list[str] | None,
    sandbox: bool | None,
) -> dict[str, Any]:
    """The settings that these flags change. The word `none` empties a setting."""
    flags = given(arch=arch, profile=profile, sandbox=sandbox, sandbox_all=sandbox)
    if profile.lower() == "none":
        flags["profile"] = ""
    for name, items in {"config": config, "make": make}.items():
        flags[name] = extended(getattr(build_settings(c), name), items)
    return flags


def select(c: Context, *, bare: bool = False, fresh: bool = False, **flags: Any) -> None:
    from patchbed.kbuild import request

    started = time.monotonic()
    with ShownProgress() as progress:
        wanted, settings = build_settings(c, **flags), build_settings(c)
        with _guest_image_meanwhile(c, wanted.arch, progress):
            kernel = request.select(
                workspace(c),
                wanted,
                progress,
                bare=bare,
                fresh=fresh,
                settings=settings,
                meanwhile=_get_ready,
            )
    say(f"built {kernel} in {time.monotonic() - started:.1f} s")


def _seems_to_boot() -> bool:
    """Whether a later task on the command line does. Invoke tells a task nothing of the others."""
    return not BOOTING_TASKS.isdisjoint(sys.argv)


def _get_ready() -> None:
    """Do beside the compiler what would otherwise come between the link and the boot."""
    if _seems_to_boot():
        preloading.slow_modules()
    eviction.measure_ahead()


@contextmanager
def _guest_image_meanwhile(c: Context, arch: str, progress: Progress) -> Iterator[None]:
    """The task that boots reports any error."""
    from patchbed.guest import rootfs

    def make() -> None:
        with suppress(Error, OSError):
            rootfs.image(find_arch(arch), vm_settings(c), SILENT)

    if not _seems_to_boot():
        yield
        return
    (maker := threading.Thread(target=make, daemon=True)).start()
    yield
    with progress.step("making the guest image", often_quick=True):
        maker.join()


def _select_prebuilt(c: Context, paths: list[Path]) -> None:
    from patchbed.kbuild import request

    with ShownProgress() as progress:
        say(f"selected {request.select_prebuilt(workspace(c), paths, progress)}")
