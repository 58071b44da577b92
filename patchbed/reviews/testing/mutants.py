"""Building a series with faults planted in its lines, to see which ones its tests notice."""

import dataclasses
import enum
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from patchbed import cache, steps
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.reviews.results import Passing
from patchbed.reviews.testing import faults
from patchbed.reviews.testing.faults import Fault
from patchbed.reviews.testing.gcov import AddedLine, Runs
from patchbed.reviews.testing.passing import failure_on, target_for
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.source.tree import Tree
from patchbed.suites.guest_tests.suite import GuestTests

Tests = Sequence[tuple[Suite, Passing]]


class Fate(enum.StrEnum):
    NOTICED = "noticed"
    SURVIVED = "survived"
    UNBUILDABLE = "does not build"


@dataclass(frozen=True)
class Mutant:
    line: AddedLine
    fault: Fault

    @property
    def file(self) -> str:
        return self.line.final[0]


def find(tree: Tree, lines: Sequence[AddedLine], runs: Runs) -> list[Mutant]:
    """Return the faults for the lines that run. Headers are left out: each costs a long build."""
    places = {line.final: line for line in lines if runs.get(line.final)}
    return [
        Mutant(places[file, fault.line], fault)
        for file in sorted({file for file, _ in places if file.endswith(".c")})
        for fault in faults.find(tree.repo.read(tree.id, file))
        if (file, fault.line) in places
    ]


def try_out(
    mutants: Sequence[Mutant],
    kernel: Build,
    builder: Builder,
    runner: Runner,
    passing: Tests,
    *,
    own_tests: str,
    seconds: int,
) -> dict[Mutant, Fate]:
    """Try mutants until the time is up. A later call goes further, if the tests are the same.

    `own_tests` is a digest of the tests that are not in the kernel's tree.
    """
    repo, deadline = kernel.tree.repo, time.monotonic() + seconds
    tests = steps.key(own_tests, [(suite.choice, one.only) for suite, one in passing])
    notes = {m: f"mutant-{steps.key(kernel, m.file, m.fault.source)}" for m in mutants}
    known = {m: (repo.recall(notes[m]) or ":").split(":") for m in mutants}
    fates = {m: Fate(fate) for m, (fate, under) in known.items() if under == tests}

    # Earlier survivors first: new tests are likely meant for them. Then shuffled by their keys.
    queue = sorted({*mutants} - {*fates}, key=lambda m: (known[m][0] != Fate.SURVIVED, notes[m]))
    for mutant in queue:
        if time.monotonic() > deadline:
            break
        fates[mutant] = fate = _try(mutant, kernel, builder, runner, passing)
        repo.remember(notes[mutant], f"{fate}:{tests}")
        fault = mutant.fault
        builder.progress.say(f"{mutant.file}:{fault.line}, {fault.description}: {fate}")
    return fates


@cache.scope()
def _try(mutant: Mutant, sound: Build, builder: Builder, runner: Runner, passing: Tests) -> Fate:
    tree, runner = sound.tree, dataclasses.replace(runner, exitfirst=True)
    with tree.repo.locked(builder.progress):
        faulty = tree.repo.with_file(tree.id, mutant.file, mutant.fault.source)
    try:
        kernel = builder.quiet().build(
            target_for(sound, passing), dataclasses.replace(tree, id=faulty)
        )
    except BuildFailed:
        return Fate.UNBUILDABLE
    try:
        noticed = any(
            failure_on(kernel, runner.labelled("mutation"), _failed_first(suite), tests)
            for suite, tests in passing
        )
    finally:
        runner.stop()
        os.utime(kernel.path, (0, 0))  # The cache drops it first. It may be the base, so keep it.
    return Fate.NOTICED if noticed else Fate.SURVIVED


def _failed_first(suite: Suite) -> Suite:
    if isinstance(suite, GuestTests):
        return dataclasses.replace(suite, arguments=[*suite.arguments, "--failed-first"])
    return suite
