"""The task that chooses the kernel."""

import time

from invoke.context import Context

from patchbed.errors import BadInput
from patchbed.tasks.base import build_settings, given, task, workspace
from patchbed.tasks.output import ShownProgress, say


@task(
    repeatable=["config"],
    base="the kernel version, such as 6.12 or 6.1",
    arch="x86_64 or arm64 (default: the host's)",
    series="series under patches/, as A,B, or none (default: the shipped ones)",
    profile="a fragment under kernel-config/profiles/, by name",
    config="a fragment's path, or CONFIG_X=y; may be repeated",
    llvm="build with clang and lld",
    source="another tree: a folder, built as it stands, or a git URL",
    ref="the branch, tag or commit of --source",
)
def build(
    c: Context,
    base: str = "",
    arch: str = "",
    series: str = "",
    profile: str = "",
    config: list[str] | None = None,
    llvm: bool = False,
    source: str = "",
    ref: str = "",
) -> None:
    """Apply series, configure and build a kernel. The other tasks then use it."""
    if base and source:
        raise BadInput("--base and --source both name a tree. Give one of them.")
    flags = given(base=base, arch=arch, series=series, profile=profile, llvm=llvm)
    if base or source:  # Either one replaces the tree that the settings name.
        flags |= {"source": "", "ref": ""}
    flags |= given(source=source, ref=ref)
    select(c, **flags, config=[*build_settings(c).config, *(config or [])])


def select(c: Context, **flags: object) -> None:
    from patchbed.kernel import request

    started = time.monotonic()
    with ShownProgress() as progress:
        kernel = request.select(workspace(c), build_settings(c, **flags), progress)
    say(f"built {kernel} in {time.monotonic() - started:.1f} s")
