"""The benchmark's scenarios. Each times whole commands of both tools, on the same source."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed.workflows.bench import edits, growth
from patchbed.workflows.bench.rows import Row
from patchbed.workflows.bench.tools import COMMAND, OUTPUT
from patchbed.workflows.bench.track import Track

TEST = "test_payload_follows_the_fetched_arguments"
MODULE_OPTIONS = "--config", "CONFIG_SAMPLES=y", "--config", "CONFIG_SAMPLE_KOBJECT=m"
MODULE_TEST = "cat /sys/kernel/kobject_example/foo"
FEW_PATCHES = 3
WAITING = "waiting for process "


@dataclass(frozen=True)
class Scenarios:
    """One method for each name in `bench --only`, but for growth."""

    track: Track
    rounds: int

    def cold(self) -> Iterator[Row]:
        (track := self.track).clear()
        ours, theirs = track.patchbed.time_to_output("build").seconds, track.vng_build_and_run()
        yield Row("empty cache, to a first answer", 0.50, (ours,), (theirs,))

    def edit(self) -> Iterator[Row]:
        (track := self.track).warm_up(vng=True)
        tree, (plain, make) = track.edited_tree(), track.plain_make(track.patchbed.kernel)

        def with_patchbed(*words: str) -> float:
            with edits.BODY.made_in(tree):
                return track.editing.run("build", *(words or ("run", COMMAND))).seconds

        def with_test() -> float:
            return with_patchbed("test", "-k", TEST)

        def under_watch() -> float:
            return track.editing.time_under_watch(edits.BODY.made_in(tree), COMMAND, OUTPUT)

        def with_vng() -> float:
            with edits.BODY.made_in(track.vng.linux):
                return track.vng_build_and_run()

        def with_make() -> float:
            with edits.BODY.made_in(plain.linux):
                return make() + track.vng.time_to_output(track.patchbed.accel, plain.image)

        tested, ours, watched, theirs, plainly = self._alternate(
            _warm(with_test), with_patchbed, under_watch, _warm(with_vng), _warm(with_make)
        )
        yield Row("an edit, to a command's verdict", 0.17, ours, theirs)
        yield Row("the same, against make and vng on our config", 0.50, ours, plainly)
        yield Row("the same under watch, from the save", 0.14, watched, theirs)
        yield Row("an edit, to a test's result; to a command's verdict", 1.1, tested, ours)

    def beside(self) -> Iterator[Row]:
        """The CPU time is that of the command and its tools. It leaves out the guest's."""
        (track := self.track).warm_up()
        tree, waits = track.edited_tree(), []

        def alone() -> float:
            with edits.BODY.made_in(tree):
                measured = track.editing.run("build", "run", COMMAND)
            waits.append(float(WAITING in measured.output))
            return measured.cpu_seconds

        def beside_review() -> float:
            with track.patchbed.reviewing([edit.diff(track.base) for edit in edits.SERIES]):
                return alone()

        alone()  # Not timed: the object tree may hold another series' build.
        beside, by_itself = self._alternate(beside_review, alone)
        yield Row("an edit's CPU time beside a review; alone", 1.2, beside, by_itself)
        yield Row("those edits that waited for a lock", 0, (sum(waits),), unit="edits")

    def module(self) -> Iterator[Row]:
        """Each guest must show the number that the edit has put into the module."""
        (track := self.track).warm_up()
        tree, source = track.edited_tree(), Path(edits.MODULE.file)
        track.editing.run("build", *MODULE_OPTIONS)
        plain, make = track.plain_make(track.editing.kernel)
        vng = dataclasses.replace(track.vng, linux=plain.linux)
        outside = f"M={plain.linux / source.parent}"

        def with_patchbed() -> float:
            edit = edits.MODULE.made_in(tree, f"foo = {(number := int(time.time()))};")
            test = f"modprobe {source.stem} && {MODULE_TEST}"
            return track.editing.time_under_watch(edit, test, f"^{number}$")

        def with_make() -> float:
            with edits.MODULE.made_in(plain.linux, f"foo = {(number := int(time.time()))};"):
                test = f"insmod {source.with_suffix('.ko')} && {MODULE_TEST}"
                seconds = make(outside, "modules")
                return seconds + vng.time_to_output(
                    track.patchbed.accel, plain.image, test, until=str(number)
                )

        try:
            with_patchbed()  # Not timed: it boots.
            with_make()  # Nor this, which builds the whole folder.
            ours, theirs = self._alternate(with_patchbed, with_make)
        finally:
            make(outside, "clean")
        yield Row("an edit to a module under watch, to its verdict", 0.50, ours, theirs)

    def review(self) -> Iterator[Row]:
        """Timed only once. A review of other changes to the same files first builds the base."""
        (track := self.track).warm_up()
        track.patchbed.review([edit.diff(track.base) for edit in edits.SERIES])
        *leading, last = (edit.diff(track.base) for edit in edits.SERIES)
        first = track.patchbed.review([*leading, last]).seconds
        again = track.patchbed.review([*leading, edits.SERIES[-1].diff(track.base)]).seconds
        yield Row("review of 4 patches, the last changed; the first", 0.40, (again,), (first,))

    def patches(self) -> Iterator[Row]:
        """Timed only once. These compile nothing, and the time is our own process's CPU time."""
        (track := self.track).warm_up()
        _builds_the_base, few, many = (
            track.patchbed.review([edits.new_note() for _ in range(count)]).own_seconds
            for count in (1, FEW_PATCHES, growth.FACTOR * FEW_PATCHES)
        )
        title = f"review's own time on {growth.FACTOR * FEW_PATCHES} patches, against {FEW_PATCHES}"
        yield Row(title, growth.TARGET, (many,), (few,))

    def boot(self) -> Iterator[Row]:
        """Both on our kernel."""
        (track := self.track).warm_up()

        def cold() -> float:
            track.patchbed.drop_snapshots()
            return track.patchbed.time_to_output().seconds

        def fresh() -> float:
            track.patchbed.machine.stop()
            return track.patchbed.time_to_output().seconds

        cold_times, fresh_times, theirs = self._alternate(
            cold,
            fresh,
            lambda: track.vng.time_to_output(track.patchbed.accel, track.patchbed.kernel.image),
        )
        yield Row("cold boot, to an answer", 0.60, cold_times, theirs)
        yield Row("a fresh guest, to an answer", 0.12, fresh_times, theirs)

    def unchanged(self) -> Iterator[Row]:
        (track := self.track).warm_up(vng=True)
        ours, theirs = self._alternate(
            lambda: track.patchbed.time_to_output("build").seconds, track.vng_build_and_run
        )
        yield Row("nothing changed: build, to an answer", 0.10, ours, theirs)

    def alone(self) -> Iterator[Row]:
        """What virtme-ng has no counterpart for."""
        (track := self.track).warm_up()
        suite, listing, status, memory = self._alternate(
            lambda: track.patchbed.run("test").seconds,
            lambda: track.patchbed.run("--list").seconds,
            lambda: track.patchbed.run("status").seconds,
            lambda: track.patchbed.time_to_output("build").mebibytes,
        )
        yield Row("the whole guest suite", 60, suite)
        yield Row("--list", 0.3, listing)
        yield Row("status", 0.3, status)
        yield Row("our own process, in build and run", 150, memory, unit="MiB")

    def back(self) -> Iterator[Row]:
        """Timed only once: each switch of series costs virtme-ng a third of a cold build."""
        (track := self.track).warm_up(vng=True)
        track.patchbed.time_to_output("build", "--series", track.stack[-2].name)
        track.vng.check_out(track.tree_without_last)
        track.vng.build()
        track.vng.check_out(track.tree)
        ours, theirs = track.patchbed.time_to_output("build").seconds, track.vng_build_and_run()
        yield Row("back to a series built before, to an answer", 0.02, (ours,), (theirs,))

    def _alternate(self, *timers: Callable[[], float]) -> list[tuple[float, ...]]:
        """Call each in turn, once a round, and return the samples of each."""
        rounds = [[timer() for timer in timers] for _ in range(self.rounds)]
        return list(zip(*rounds, strict=True))


def _warm(timer: Callable[[], float]) -> Callable[[], float]:
    """Time the second of two calls, since the host may have dropped the tool's cached files."""

    def second() -> float:
        timer()
        return timer()

    return second
