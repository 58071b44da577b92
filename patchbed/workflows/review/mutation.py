"""Planting faults in a series' lines, to see which ones its tests do not notice."""

import dataclasses
import enum
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from patchbed import cache
from patchbed.build.builder import Builder
from patchbed.build.make import BuildFailed
from patchbed.errors import HostError
from patchbed.source.tree import Tree
from patchbed.suites.guest_tests.rig import Rig
from patchbed.workflows.review import faults
from patchbed.workflows.review.coverage import Runs
from patchbed.workflows.review.faults import Fault
from patchbed.workflows.review.model import Check, Finding, Status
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
    """Not in headers, which cost a long build, nor in lines that are known never to run."""
    places = {(at.file, at.line): at for at in lines if runs.get((at.file, at.line))}
    return [
        Mutant(places[file, fault.line], fault)
        for file in sorted({file for file, _ in places if file.endswith(".c")})
        for fault in faults.find(tree.repo.read(tree.id, file))
        if (file, fault.line) in places
    ]


def try_out(
    tree: Tree, mutants: Sequence[Mutant], builder: Builder, rig: Rig, *, seconds: int
) -> dict[Mutant, MutantOutcome]:
    """Fates are remembered while the tests stay the same, so another run goes further."""
    repo, deadline = tree.repo, time.monotonic() + seconds
    tests = cache.digest(*map(cache.digest_files, (rig.workspace.guest_tests, GUEST_TOOLS)))
    notes = {m: f"mutant-{builder.key(tree, m.place.file, m.fault.source)}" for m in mutants}
    known = {m: (repo.recall(notes[m]) or ":").split(":") for m in mutants}
    fates = {m: MutantOutcome(fate) for m, (fate, under) in known.items() if under == tests}

    # Earlier survivors first: new tests are likely meant for them. Then shuffled by their keys.
    queue = sorted(
        {*mutants} - {*fates}, key=lambda m: (known[m][0] != MutantOutcome.SURVIVED, notes[m])
    )
    for mutant in queue:
        if time.monotonic() > deadline:
            break
        fates[mutant] = fate = _fate(tree, mutant, builder, rig)
        repo.remember(notes[mutant], f"{fate}:{tests}")
        place = mutant.place
        builder.progress.say(f"{place.file}:{place.line}, {mutant.fault.description}: {fate}")
    return fates


@cache.scope()
def _fate(tree: Tree, mutant: Mutant, builder: Builder, rig: Rig) -> MutantOutcome:
    with tree.repo.locked(builder.progress):
        faulty = tree.repo.with_file(tree.id, mutant.place.file, mutant.fault.source)
    try:
        kernel = builder.quiet().build(dataclasses.replace(tree, id=faulty))
    except BuildFailed:
        return MutantOutcome.UNBUILDABLE
    try:
        outcome = rig.test(kernel, NAME, "--exitfirst", "--failed-first")
    finally:
        shutil.rmtree(kernel.path)  # Nobody will want it again.
    if cause := outcome.broken():
        raise HostError(cause)
    return MutantOutcome.NOTICED if outcome.error() else MutantOutcome.SURVIVED


def judge(
    step: Step, mutants: Sequence[Mutant], fates: Mapping[Mutant, MutantOutcome]
) -> Check | None:
    own = [m for m in mutants if m.place.step is step and fates.get(m) != MutantOutcome.UNBUILDABLE]
    if not own:
        return None
    if not (tried := [mutant for mutant in own if mutant in fates]):
        return Check(
            NAME, Status.NOT_RUN, "the time ran out before any of its faults. See --budget"
        )
    survivors = tuple(
        Finding(f"no test notices {m.fault.description}", m.place.own_file, m.place.own_line)
        for m in tried
        if fates[m] == MutantOutcome.SURVIVED
    )
    reason = f"the tests noticed {len(tried) - len(survivors)} of {len(tried)} planted faults"
    reason += f"; {len(own) - len(tried)} more did not fit the time" * (len(own) > len(tried))
    return Check(NAME, Status.WARNED if survivors else Status.PASSED, reason, survivors)
