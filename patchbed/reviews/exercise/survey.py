"""Running all jobs on the series' kernel, within a budget, to see what needs a closer look."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from patchbed.guest import checkers
from patchbed.kbuild.kernel import Build
from patchbed.reviews.exercise import jobs, trial
from patchbed.reviews.exercise.jobs import Job
from patchbed.reviews.exercise.trial import Attempt, Trial
from patchbed.runs.runner import Runner

ORDINARY_SECONDS, FAILING_SECONDS, FEWEST_SECONDS = 150, 45, 15
MOST_FAILING_JOBS, MOST_SHARES = 12, 4
MOST_GUESTS = 12  # A report spoils one, since it may have turned lockdep off or spent a WARN_ONCE.


@dataclass
class Survey:
    trials: list[Trial] = field(default_factory=list)
    not_begun: list[Job] = field(default_factory=list)
    has_ended: bool = False
    has_scanned: bool = False

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for one in self.trials for attempt in one.attempts]


@dataclass
class _Round:
    pending: list[Job]
    seconds: float
    owed: int = 3  # jobs that are begun however long those before them have taken

    def go_on(self, one: Trial) -> bool:
        """Return whether the guest is still sound. It also stops at a trace that is no report."""
        while (
            self.pending
            and (self.seconds >= 1 or self.owed > 0)
            and not (one.is_spoiled or one.loss)
        ):
            before, began = len(one.attempts), time.monotonic()
            slowdown = _slowdown()
            one.run(self.pending, seconds=max(self.seconds, FEWEST_SECONDS) * slowdown)
            begun = max(1, len(one.attempts) - before)
            self.pending, self.owed = self.pending[begun:], self.owed - begun
            self.seconds -= (time.monotonic() - began) / slowdown
        return not (one.is_spoiled or one.loss)


def run(runner: Runner, kernel: Build, ordinary: Sequence[Job], *, subjects: int) -> Survey:
    """Each of the `subjects` gets as much time, and as many failed allocations, as a lone one."""
    shares = max(1, min(subjects, MOST_SHARES))
    has = checkers.of(kernel)
    scans, injects = checkers.KMEMLEAK in has, checkers.FAULT_INJECTION in has
    found, first = Survey(), _Round(list(ordinary), shares * ORDINARY_SECONDS)

    def rounds() -> Iterator[_Round]:
        yield first
        counts = {attempt.job: attempt.allocations for attempt in _clean(found.trials)}
        failing = jobs.failing(kernel, counts)[: shares * MOST_FAILING_JOBS] if injects else []
        yield _Round(failing, shares * FAILING_SECONDS)
        # Only the last guest is scanned, so it must have what the others' jobs may have leaked.
        unscanned = [attempt.job for attempt in _clean(found.trials[:-1]) if scans]
        yield _Round(unscanned, shares * ORDINARY_SECONDS)

    later = rounds()
    current = next(later, None)
    while len(found.trials) < MOST_GUESTS:
        label = f"exercise-{len(found.trials) + 1}" if found.trials else "exercise"
        with trial.begun(runner.labelled(label), kernel, ordinary, scans=scans) as one:
            found.trials.append(one)
            while current and current.go_on(one):
                current = next(later, None)
            if not current:
                one.finish(scan=scans)
        if not current:
            found.has_ended, found.has_scanned = True, scans and not one.loss
            break
    found.not_begun = first.pending
    return found


def _slowdown() -> float:
    """On a busy host, a guest needs longer for the same work."""
    return min(max(1, os.getloadavg()[0] / (os.cpu_count() or 1)), checkers.SLOWDOWN)


def _clean(trials: Sequence[Trial]) -> list[Attempt]:
    """Return the ordinary jobs that did not spoil their guest."""
    attempts = (one.attempts[: -1 if one.is_spoiled else None] for one in trials)
    return [attempt for some in attempts for attempt in some if not attempt.job.tries]
