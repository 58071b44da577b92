"""The benchmark's scenarios. Each times whole commands of both tools, on the same source."""

import dataclasses
import os
import shutil
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from patchbed import cache
from patchbed.build import request
from patchbed.build.kernel import Build
from patchbed.errors import HostError
from patchbed.progress import Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.apply import apply
from patchbed.source.tree import Tree
from patchbed.workflows.bench import edits, growth
from patchbed.workflows.bench.plain import PlainMake
from patchbed.workflows.bench.rows import Row
from patchbed.workflows.bench.stopwatch import Stopwatch
from patchbed.workflows.bench.tools import Patchbed, VirtmeNg
from patchbed.workspace import PROGRAM, Workspace

IGNORED_VARIABLES = "INVOKE_", "CCACHE_", "PYTHONDONTWRITEBYTECODE"
TEST = "test_payload_follows_the_fetched_arguments"
MODULE_OPTIONS = "--config", "CONFIG_SAMPLES=y", "--config", "CONFIG_SAMPLE_KOBJECT=m"
MODULE_TEST = "cat /sys/kernel/kobject_example/foo"
FEW_PATCHES = 3


class Scenarios:
    """One method for each name in `bench --only`, but for growth.

    They work in a folder of the cache that holds a separate cache, two workspaces and the other
    tools' trees. The folder is kept, so later runs need not build again.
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
        self._stopwatch = stopwatch = Stopwatch(log, env)
        self.patchbed, self._editing = (
            Patchbed(Workspace(self.folder / name), stopwatch) for name in ("plain", "editing")
        )
        self._vng = VirtmeNg(self.folder / "linux", stopwatch, self._vm)
        self._stack = request.stack_for(self.patchbed.workspace, self._build)
        self._base, self._tree = base, apply(base, self._stack, progress)
        self._other_tree = apply(base, self._stack[:-1], progress)
        self._warm = False

    def cold(self) -> Iterator[Row]:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._set_up()
        ours, theirs = self.patchbed.time_to_output("build").seconds, self._vng_build_and_run()
        self._warm = True
        yield Row("empty cache, to a first answer", 0.50, (ours,), (theirs,))

    def edit(self) -> Iterator[Row]:
        self._warm_up()
        tree, (plain, make) = self._edited_tree(), self._plain_make(self.patchbed.kernel)

        def with_patchbed() -> float:
            with edits.BODY.made_in(tree):
                return self._editing.run("build", "test", "-k", TEST).seconds

        def with_vng() -> float:
            with edits.BODY.made_in(self._vng.linux):
                return self._vng_build_and_run()

        def with_make() -> float:
            with edits.BODY.made_in(plain.linux):
                return make() + self._vng.time_to_output(self.patchbed.accel, plain.image)

        with_patchbed()  # Not timed: the object tree may hold another series' build.
        ours, theirs, plainly = self._alternate(with_patchbed, with_vng, with_make)
        self._warm = False  # virtme-ng's kernel still has the last edit.
        yield Row("an edit, to a test's result", 0.15, ours, theirs)
        yield Row("the same, against make and vng on our config", 0.50, ours, plainly)

    def module(self) -> Iterator[Row]:
        """Each guest must show the number that the edit has put into the module."""
        self._warm_up(vng=False)
        tree, source = self._edited_tree(), Path(edits.MODULE.file)
        self._editing.run("build", *MODULE_OPTIONS)
        plain, make = self._plain_make(self._editing.kernel)
        vng = dataclasses.replace(self._vng, linux=plain.linux)
        outside = f"M={plain.linux / source.parent}"

        def with_patchbed() -> float:
            with edits.MODULE.made_in(tree, f"foo = {(number := int(time.time()))};"):
                test = f"modprobe {source.stem} && {MODULE_TEST} | grep -x {number}"
                return self._editing.run("build", *MODULE_OPTIONS, "run", test).seconds

        def with_make() -> float:
            with edits.MODULE.made_in(plain.linux, f"foo = {(number := int(time.time()))};"):
                test = f"insmod {source.with_suffix('.ko')} && {MODULE_TEST}"
                seconds = make(outside, "modules")
                return seconds + vng.time_to_output(
                    self.patchbed.accel, plain.image, test, until=str(number)
                )

        try:
            with_patchbed()  # Not timed: it boots.
            with_make()  # Nor this, which builds the whole folder.
            ours, theirs = self._alternate(with_patchbed, with_make)
        finally:
            make(outside, "clean")
        yield Row("an edit to a module, to its test's result", 0.40, ours, theirs)

    def review(self) -> Iterator[Row]:
        """Timed only once. A review of other changes to the same files first builds the base."""
        self._warm_up(vng=False)
        self.patchbed.review([edit.diff(self._base) for edit in edits.SERIES])
        *leading, last = (edit.diff(self._base) for edit in edits.SERIES)
        first = self.patchbed.review([*leading, last]).seconds
        again = self.patchbed.review([*leading, edits.SERIES[-1].diff(self._base)]).seconds
        yield Row("review of 4 patches, the last changed; the first", 0.40, (again,), (first,))

    def patches(self) -> Iterator[Row]:
        """Timed only once. These compile nothing, and the time is our own process's CPU time."""
        self._warm_up(vng=False)
        _builds_the_base, few, many = (
            self.patchbed.review([edits.new_note() for _ in range(count)]).own_seconds
            for count in (1, FEW_PATCHES, growth.FACTOR * FEW_PATCHES)
        )
        title = f"review's own time on {growth.FACTOR * FEW_PATCHES} patches, against {FEW_PATCHES}"
        yield Row(title, growth.TARGET, (many,), (few,))

    def boot(self) -> Iterator[Row]:
        """Both on our kernel."""
        self._warm_up(vng=False)

        def cold() -> float:
            self.patchbed.drop_snapshots()
            return self.patchbed.time_to_output().seconds

        def fresh() -> float:
            self.patchbed.machine.stop()
            return self.patchbed.time_to_output().seconds

        cold_times, fresh_times, theirs = self._alternate(
            cold,
            fresh,
            lambda: self._vng.time_to_output(self.patchbed.accel, self.patchbed.kernel.image),
        )
        yield Row("cold boot, to an answer", 0.55, cold_times, theirs)
        yield Row("a fresh guest, to an answer", 0.10, fresh_times, theirs)

    def unchanged(self) -> Iterator[Row]:
        self._warm_up()
        ours, theirs = self._alternate(
            lambda: self.patchbed.time_to_output("build").seconds, self._vng_build_and_run
        )
        yield Row("nothing changed: build, to an answer", 0.10, ours, theirs)

    def alone(self) -> Iterator[Row]:
        """What virtme-ng has no counterpart for."""
        self._warm_up(vng=False)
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

    def _warm_up(self, *, vng: bool = True) -> None:
        if not self._warm:
            self._set_up()
            if vng:
                self._vng.build()
            self._warm = vng
        self.patchbed.time_to_output("build")

    def _edited_tree(self) -> Path:
        self._editing.run("edit", "--series", series := self._stack[-1].name)
        return self._editing.workspace.trees / series

    def _plain_make(self, like: Build) -> tuple[PlainMake, Callable[..., float]]:
        """A tree that is built, and a function that times make in it."""
        plain = PlainMake(self.folder / "make", like)
        plain.catch_up({"CCACHE_DIR": str(like.path.parents[1] / "ccache")})
        stopwatch = dataclasses.replace(self._stopwatch, env=plain.environment)
        return plain, lambda *goals: stopwatch.time(plain.command(*goals), plain.linux).seconds

    def _vng_build_and_run(self) -> float:
        return self._vng.build() + self._vng.time_to_output(self.patchbed.accel)

    def _alternate(self, *timers: Callable[[], float]) -> list[tuple[float, ...]]:
        """Call each in turn, once a round, and return the samples of each."""
        rounds = [[timer() for timer in timers] for _ in range(self._rounds)]
        return list(zip(*rounds, strict=True))
