"""Where the benchmark runs: each tool's trees and caches, and how to get them ready."""

import dataclasses
import os
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path

from patchbed import cache
from patchbed.errors import HostError
from patchbed.kbuild import request
from patchbed.kbuild.kernel import Build
from patchbed.progress import Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.apply import apply
from patchbed.source.tree import Tree
from patchbed.workflows.bench.plain import PlainMake
from patchbed.workflows.bench.stopwatch import Stopwatch
from patchbed.workflows.bench.tools import Patchbed, VirtmeNg
from patchbed.workspace import PROGRAM, Workspace

IGNORED_VARIABLES = "INVOKE_", "CCACHE_", "PYTHONDONTWRITEBYTECODE"


class Track:
    """A folder of the cache that holds a separate cache, two workspaces and the other tools' trees.

    It is kept, so later runs need not build again.
    """

    def __init__(self, base: Tree, vm: VmSettings, *, log: Path, progress: Progress) -> None:
        # Take only the user's tarball and guest size. All else is the default. No run downloads.
        if not (tarball := Path(base.origin).absolute()).exists():
            raise HostError(
                f"bench starts from {tarball}, which is gone. "
                f"To download it again, first run: {PROGRAM} clean --cache"
            )
        name = base.version if ":" in base.pinned else base.pinned
        self._build = BuildSettings(name, tarballs=str(tarball.parent))
        self._vm = VmSettings(
            cpus=vm.cpus, memory=vm.memory, accel=vm.accel, debian_mirror=vm.debian_mirror
        )
        self.folder = cache.root() / "bench" / base.pinned.replace(":", "-")
        env = {k: v for k, v in os.environ.items() if not k.startswith(IGNORED_VARIABLES)}
        env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), env["PATH"]])  # for vng
        self._stopwatch = stopwatch = Stopwatch(log, env)
        self.patchbed, self.editing = (
            Patchbed(Workspace(self.folder / name), stopwatch) for name in ("plain", "editing")
        )
        self.vng = VirtmeNg(self.folder / "linux", stopwatch, self._vm)
        self.stack = request.stack_for(self.patchbed.workspace, self._build)
        self.base, self.tree = base, apply(base, self.stack, progress)
        self.tree_without_last = apply(base, self.stack[:-1], progress)

    def clear(self) -> None:
        """Empty every cache, and delete every tree that is built."""
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._set_up()

    def warm_up(self, *, vng: bool = False) -> None:
        """Build patchbed's kernel and boot it. With `vng`, also build virtme-ng's."""
        self._set_up()
        if vng:
            self.vng.build()
        self.patchbed.time_to_output("build")

    def edited_tree(self) -> Path:
        self.editing.run("edit", "--series", series := self.stack[-1].name)
        return self.editing.workspace.trees / series

    def plain_make(self, like: Build) -> tuple[PlainMake, Callable[..., float]]:
        """A tree that is built, and a function that times make in it."""
        plain = PlainMake(self.folder / "make", like)
        plain.catch_up({"CCACHE_DIR": str(like.path.parents[1] / cache.OWN_CCACHE)})
        stopwatch = dataclasses.replace(self._stopwatch, env=plain.environment)
        return plain, lambda *goals: stopwatch.time(plain.command(*goals), plain.linux).seconds

    def vng_build_and_run(self) -> float:
        return self.vng.build() + self.vng.time_to_output(self.patchbed.accel)

    def stop(self) -> None:
        for patchbed in self.patchbed, self.editing:
            patchbed.machine.stop()

    def _set_up(self) -> None:
        for patchbed in self.patchbed, self.editing:
            patchbed.set_up(self._build, self._vm)
        cache.hold(self.folder)
        self.vng.check_out(self.tree)
