"""The benchmark's scenarios. Each times whole commands of both tools, on the same source."""

import contextlib
import os
import shutil
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from patchbed import cache
from patchbed.build import request
from patchbed.errors import HostError
from patchbed.progress import Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.apply import apply
from patchbed.source.tree import Tree
from patchbed.workflows.bench.rows import Row
from patchbed.workflows.bench.stopwatch import Stopwatch
from patchbed.workflows.bench.tools import Patchbed, VirtmeNg
from patchbed.workspace import PROGRAM, Workspace

EDITED = "kernel/trace/bpf_trace.c"
IGNORED_VARIABLES = "INVOKE_", "CCACHE_", "PYTHONDONTWRITEBYTECODE"
TEST = "test_payload_follows_the_fetched_arguments"


class Scenarios:
    """One method for each name in `bench --only`, but for growth.

    They work in a folder of the cache that holds a separate cache, two workspaces and virtme-ng's
    tree. The folder is kept, so later runs need not build again.
    """

    def __init__(
        self, base: Tree, vm: VmSettings, *, rounds: int, log: Path, progress: Progress
    ) -> None:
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
        self._rounds, self.folder = rounds, cache.root() / "bench" / base.pinned.replace(":", "-")
        env = {k: v for k, v in os.environ.items() if not k.startswith(IGNORED_VARIABLES)}
        env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), env["PATH"]])  # for vng
        stopwatch = Stopwatch(log, env)
        self.patchbed, self._editing = (
            Patchbed(Workspace(self.folder / name), stopwatch) for name in ("plain", "editing")
        )
        self._vng = VirtmeNg(self.folder / "linux", stopwatch, self._vm)
        self._stack = request.stack_for(self.patchbed.workspace, self._build)
        self._tree = apply(base, self._stack, progress)
        self._other_tree = apply(base, self._stack[:-1], progress)
        self._warm = False

    def cold(self) -> Iterator[Row]:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._set_up()
        ours, theirs = self.patchbed.time_to_output("build").seconds, self._vng_build_and_run()
        self._warm = True
        yield Row("empty cache, to a first answer", 0.33, (ours,), (theirs,))

    def edit(self) -> Iterator[Row]:
        self._warm_up()
        series = self._stack[-1].name
        self._editing.run("edit", "--series", series)

        def with_patchbed() -> float:
            with _edited(self._editing.workspace.trees / series / EDITED):
                return self._editing.run("build", "test", "-k", TEST).seconds

        def with_vng() -> float:
            with _edited(self._vng.linux / EDITED):
                return self._vng_build_and_run()

        with_patchbed()  # Not timed: the object tree may hold another series' build.
        ours, theirs = self._alternate(with_patchbed, with_vng)
        self._warm = False  # virtme-ng's kernel still has the last edit.
        yield Row("an edit, to a test's result", 0.20, ours, theirs)

    def boot(self) -> Iterator[Row]:
        self._warm_up()

        def cold() -> float:
            self.patchbed.drop_snapshots()
            return self.patchbed.time_to_output().seconds

        def fresh() -> float:
            self.patchbed.machine.stop()
            return self.patchbed.time_to_output().seconds

        cold_times, fresh_times, *vng_times = self._alternate(
            cold,
            fresh,
            lambda: self._vng.time_to_output(self.patchbed.accel),
            lambda: self._vng.time_to_output(self.patchbed.accel, self.patchbed.kernel),
        )
        for which, theirs in zip(("", ", both on our kernel"), vng_times, strict=True):
            yield Row(f"cold boot, to an answer{which}", 0.33, cold_times, theirs)
            yield Row(f"a fresh guest, to an answer{which}", 0.10, fresh_times, theirs)

    def unchanged(self) -> Iterator[Row]:
        self._warm_up()
        ours, theirs = self._alternate(
            lambda: self.patchbed.time_to_output("build").seconds, self._vng_build_and_run
        )
        yield Row("nothing changed: build, to an answer", 0.10, ours, theirs)

    def alone(self) -> Iterator[Row]:
        """What virtme-ng has no counterpart for."""
        self._warm_up()
        suite, listing, status, memory = self._alternate(
            lambda: self.patchbed.run("test").seconds,
            lambda: self.patchbed.run("--list").seconds,
            lambda: self.patchbed.run("status").seconds,
            lambda: self.patchbed.time_to_output("build").mebibytes,
        )
        yield Row("the whole guest suite", 60, suite)
        yield Row("--list", 0.3, listing)
        yield Row("status", 0.3, status)
        yield Row("our own process, in build and run", 150, memory, unit="MiB")

    def back(self) -> Iterator[Row]:
        """Timed only once: each switch of series costs virtme-ng a third of a cold build."""
        self._warm_up()
        self.patchbed.time_to_output("build", "--series", self._stack[-2].name)
        self._vng.check_out(self._other_tree)
        self._vng.build()
        self._vng.check_out(self._tree)
        ours, theirs = self.patchbed.time_to_output("build").seconds, self._vng_build_and_run()
        yield Row("back to a series built before, to an answer", 0.02, (ours,), (theirs,))

    def stop(self) -> None:
        for patchbed in self.patchbed, self._editing:
            patchbed.machine.stop()

    def _set_up(self) -> None:
        for patchbed in self.patchbed, self._editing:
            patchbed.set_up(self._build, self._vm)
        cache.hold(self.folder)
        self._vng.check_out(self._tree)

    def _warm_up(self) -> None:
        if not self._warm:
            self._set_up()
            self._vng.build()
        self._warm = True
        self.patchbed.time_to_output("build")

    def _vng_build_and_run(self) -> float:
        return self._vng.build() + self._vng.time_to_output(self.patchbed.accel)

    def _alternate(self, *timers: Callable[[], float]) -> list[tuple[float, ...]]:
        """Call each in turn, once a round, and return the samples of each."""
        rounds = [[timer() for timer in timers] for _ in range(self._rounds)]
        return list(zip(*rounds, strict=True))


@contextlib.contextmanager
def _edited(file: Path) -> Iterator[None]:
    """Add a unique line to a file for the time being, so that no cache has its object."""
    before = file.read_bytes()
    file.write_bytes(before + b"static int edited_%d __used;\n" % time.time_ns())
    try:
        yield
    finally:
        file.write_bytes(before)
