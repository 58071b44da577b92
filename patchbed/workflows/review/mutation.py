"""Planting faults in a series' lines, to see which ones its tests do not notice."""

import dataclasses
import enum
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from patchbed import cache, steps
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.run.runner import Runner
from patchbed.source.tree import Tree
from patchbed.suites.guest_tests.suite import GuestTests
from patchbed.workflows.review import faults
from patchbed.workflows.review.coverage import Runs
from patchbed.workflows.review.faults import Fault
from patchbed.workflows.review.model import Check, Finding, Status
from patchbed.workflows.review.passing import Passing
from patchbed.workflows.review.step import AddedLine, Step
from patchbed.workspace import GUEST_TOOLS

NAME = "mutation"


class MutantOutcome(enum.StrEnum):
    NOTICED = "noticed"
    SURVIVED = "survived"
    UNBUILDABLE = "does not build"


@dataclass(frozen=True)
class Mutant:
    place: AddedLine
    fault: Fault


def find(tree: Tree, lines: Sequence[AddedLine], runs: Runs) -> list[Mutant]:
    """The faults to plant: in C files, since a header costs a long build, and in lines that run."""
    places = {(at.file, at.line): at for at in lines if runs.get((at.file, at.line))}
    return [
        Mutant(places[file, fault.line], fault)
        for file in sorted({file for file, _ in places if file.endswith(".c")})
        for fault in faults.find(tree.repo.read(tree.id, file))
        if (file, fault.line) in places
    ]


def try_out(
    tree: Tree,
    mutants: Sequence[Mutant],
    builder: Builder,
    target: Target,
    runner: Runner,
    passing: Sequence[Passing],
    *,
    seconds: int,
) -> dict[Mutant, MutantOutcome]:
    """Outcomes are remembered while the tests stay the same, so that another run goes further."""
    repo, deadline = tree.repo, time.monotonic() + seconds
    tests = steps.key(*map(_identity, passing))
    passing = list(map(_failed_first, passing))
    notes = {m: f"mutant-{steps.key(target, tree, m.place.file, m.fault.source)}" for m in mutants}
    known = {m: (repo.recall(notes[m]) or ":").split(":") for m in mutants}
    outcomes = {
        m: MutantOutcome(outcome) for m, (outcome, under) in known.items() if under == tests
    }

    # Earlier survivors first: new tests are likely meant for them. Then shuffled by their keys.
    queue = sorted(
        {*mutants} - {*outcomes}, key=lambda m: (known[m][0] != MutantOutcome.SURVIVED, notes[m])
    )
    for mutant in queue:
        if time.monotonic() > deadline:
            break
        outcomes[mutant] = outcome = _try(tree, mutant, builder, target, runner, passing)
        repo.remember(notes[mutant], f"{outcome}:{tests}")
        place = mutant.place
        builder.progress.say(f"{place.file}:{place.line}, {mutant.fault.description}: {outcome}")
    return outcomes


def _identity(tests: Passing) -> object:
    """Those of the tree are in the mutant's own key."""
    if isinstance(suite := tests.suite, GuestTests):
        return list(map(steps.Content, (suite.workspace.guest_tests, GUEST_TOOLS)))
    return suite.name, tests.only


def _failed_first(tests: Passing) -> Passing:
    if isinstance(suite := tests.suite, GuestTests):
        suite = dataclasses.replace(suite, arguments=[*suite.arguments, "--failed-first"])
    return dataclasses.replace(tests, suite=suite)


@cache.scope()
def _try(
    tree: Tree,
    mutant: Mutant,
    builder: Builder,
    target: Target,
    runner: Runner,
    passing: Sequence[Passing],
) -> MutantOutcome:
    with tree.repo.locked(builder.progress):
        faulty = tree.repo.with_file(tree.id, mutant.place.file, mutant.fault.source)
    try:
        kernel = builder.quiet().build(target, dataclasses.replace(tree, id=faulty))
    except BuildFailed:
        return MutantOutcome.UNBUILDABLE
    try:
        noticed = any(tests.failure_on(runner.labelled(NAME), kernel) for tests in passing)
    finally:
        runner.stop()
        os.utime(kernel.path, (0, 0))  # The cache drops it first. It may be the base, so keep it.
    return MutantOutcome.NOTICED if noticed else MutantOutcome.SURVIVED


def judge(
    step: Step, mutants: Sequence[Mutant], outcomes: Mapping[Mutant, MutantOutcome]
) -> Check | None:
    own = [
        m for m in mutants if m.place.step is step and outcomes.get(m) != MutantOutcome.UNBUILDABLE
    ]
    if not own:
        return None
    if not (tried := [mutant for mutant in own if mutant in outcomes]):
        return Check(NAME, Status.WARNED, "the time ran out before any of its faults was tried")
    survivors = tuple(
        Finding(f"no test notices {m.fault.description}", m.place.own_file, m.place.own_line)
        for m in tried
        if outcomes[m] == MutantOutcome.SURVIVED
    )
    reason = f"the tests noticed {len(tried) - len(survivors)} of {len(tried)} planted faults"
    if untried := len(own) - len(tried):
        reason += f"; the time ran out before {untried} more"
    return Check(NAME, Status.WARNED if survivors else Status.PASSED, reason, survivors)
