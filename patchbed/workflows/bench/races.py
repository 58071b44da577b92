"""The races: whole commands on one source, with the contenders taking turns."""

import contextlib
import os
import shutil
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from patchbed import cache
from patchbed.build import request
from patchbed.progress import Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.apply import apply
from patchbed.workflows.bench.contenders import Ours, Theirs
from patchbed.workflows.bench.rows import Row
from patchbed.workflows.bench.stopwatch import Stopwatch
from patchbed.workspace import Workspace

EDITED = "kernel/trace/bpf_trace.c"
UNUSUAL = "INVOKE_", "CCACHE_", "PYTHONDONTWRITEBYTECODE"  # in the environment
TEST = "test_payload_follows_the_fetched_arguments"


class Track:
    """A folder with a cache of its own, two workspaces, and virtme-ng's tree. It is kept warm."""

    def __init__(
        self, build: BuildSettings, vm: VmSettings, *, rounds: int, log: Path, progress: Progress
    ) -> None:
        # Of the user's settings, only those that say where things are and what the guest is.
        self._build = BuildSettings(build.base, tarballs=build.tarballs, mirror=build.mirror)
        self._vm = VmSettings(
            cpus=vm.cpus, memory=vm.memory, accel=vm.accel, debian_mirror=vm.debian_mirror
        )
        self._rounds, self.folder = rounds, cache.root() / "bench" / build.base
        env = {k: v for k, v in os.environ.items() if not k.startswith(UNUSUAL)}
        env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), env["PATH"]])  # for vng
        stopwatch = Stopwatch(log, env)
        self.ours, self._editor = (
            Ours(Workspace(self.folder / name), stopwatch) for name in ("plain", "editing")
        )
        self._theirs = Theirs(self.folder / "linux", stopwatch, self._vm)
        self._stack = request.stack_for(self.ours.workspace, self._build)
        base = request.base_tree(self._build, progress, known=request.bases(self.ours.workspace))
        self._tree = apply(base, self._stack, progress)
        self._other_tree = apply(base, self._stack[:-1], progress)
        self._warm = False

    def cold(self) -> Iterator[Row]:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._lay_out()
        ours, theirs = self.ours.ask("build").seconds, self._their_loop()
        self._warm = True
        yield Row("empty cache, to a first answer", 0.33, (ours,), (theirs,))

    def edit(self) -> Iterator[Row]:
        self._warm_up()
        series = self._stack[-1].name
        self._editor.type("edit", "--series", series)

        def ours() -> float:
            with _edited(self._editor.workspace.trees / series / EDITED):
                return self._editor.type("build", "test", "-k", TEST).seconds

        def theirs() -> float:
            with _edited(self._theirs.linux / EDITED):
                return self._their_loop()

        ours()  # The object tree may be another series'.
        mine, other = self._in_turns(ours, theirs)
        self._warm = False  # Their kernel still has the last edit.
        yield Row("an edit, to a test's result", 0.20, mine, other)

    def boot(self) -> Iterator[Row]:
        self._warm_up()

        def cold() -> float:
            self.ours.forget_guests()
            return self.ours.ask().seconds

        def fresh() -> float:
            self.ours.machine.stop()
            return self.ours.ask().seconds

        colds, freshes, *others = self._in_turns(
            cold,
            fresh,
            lambda: self._theirs.ask(self.ours.accel),
            lambda: self._theirs.ask(self.ours.accel, self.ours.kernel),
        )
        for which, theirs in zip(("", ", both on our kernel"), others, strict=True):
            yield Row(f"cold boot, to an answer{which}", 0.33, colds, theirs)
            yield Row(f"a fresh guest, to an answer{which}", 0.10, freshes, theirs)

    def unchanged(self) -> Iterator[Row]:
        self._warm_up()
        ours, theirs = self._in_turns(lambda: self.ours.ask("build").seconds, self._their_loop)
        yield Row("nothing changed: build, to an answer", 0.10, ours, theirs)

    def alone(self) -> Iterator[Row]:
        self._warm_up()
        suite, listing, status, memory = self._in_turns(
            lambda: self.ours.type("test").seconds,
            lambda: self.ours.type("--list").seconds,
            lambda: self.ours.type("status").seconds,
            lambda: self.ours.ask("build").mebibytes,
        )
        yield Row("the whole guest suite", 60, suite)
        yield Row("--list", 0.3, listing)
        yield Row("status", 0.3, status)
        yield Row("our own process, in build and run", 150, memory, unit="MiB")

    def back(self) -> Iterator[Row]:
        """Once, since for virtme-ng each way is a third of a cold build."""
        self._warm_up()
        self.ours.ask("build", "--series", self._stack[-2].name)
        self._theirs.check_out(self._other_tree)
        self._theirs.build()
        self._theirs.check_out(self._tree)
        ours, theirs = self.ours.ask("build").seconds, self._their_loop()
        yield Row("back to a series built before, to an answer", 0.02, (ours,), (theirs,))

    def stop(self) -> None:
        for ours in self.ours, self._editor:
            ours.machine.stop()

    def _lay_out(self) -> None:
        for ours in self.ours, self._editor:
            ours.set_up(self._build, self._vm)
        cache.hold(self.folder)
        self._theirs.check_out(self._tree)

    def _warm_up(self) -> None:
        if not self._warm:
            self._lay_out()
            self._theirs.build()
        self._warm = True
        self.ours.ask("build")

    def _their_loop(self) -> float:
        return self._theirs.build() + self._theirs.ask(self.ours.accel)

    def _in_turns(self, *legs: Callable[[], float]) -> list[tuple[float, ...]]:
        return list(zip(*([leg() for leg in legs] for _ in range(self._rounds)), strict=True))


@contextlib.contextmanager
def _edited(file: Path) -> Iterator[None]:
    """With code that no cache has seen."""
    before = file.read_bytes()
    file.write_bytes(before + b"static int edited_%d __used;\n" % time.time_ns())
    try:
        yield
    finally:
        file.write_bytes(before)
