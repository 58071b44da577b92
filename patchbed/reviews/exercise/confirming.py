"""Deciding whether a report that the survey saw is the series' fault, and which patch brings it."""

import bisect
import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchbed.errors import GuestLost
from patchbed.guest import kernel_log
from patchbed.kbuild.kernel import Build
from patchbed.reviews.context import Context
from patchbed.reviews.exercise import trial
from patchbed.reviews.exercise.jobs import MOST_TRIES, Job, Unit
from patchbed.reviews.exercise.trial import Attempt, Sighting, Trial
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch

REPEATS = 2  # runs of a recipe in which a report has its chance to come again
UNSTEADY_RUNS = 4  # on the base, for a report that has not come in every run
MORE_TRIES = (
    10  # The series may have added allocations before the one that matters, or removed some.
)


class Ruling(enum.Enum):
    SERIES = "it comes with the series, and not without"
    ONCE = "it did not come again"
    BASE = "the base gives it too"
    EXPECTED = "it only says that the allocation failed"
    NO_BASE = "the base could not be compared"
    OLD_CODE = "it is in code that the series only calls, which the base gave no way to try"


@dataclass(frozen=True)
class Recipe:
    """What to run in a fresh guest, with no limit on its time."""

    jobs: tuple[Job, ...]
    scans: bool


@dataclass(frozen=True)
class Ruled:
    ruling: Ruling
    sighting: Sighting
    kernel: Build  # that gave it
    recipe: Recipe
    patch: Patch | None = None


@dataclass
class Judge:
    context: Context
    units: Sequence[Unit]
    _trials: dict[tuple[Build, Recipe, int], Trial] = field(default_factory=dict)

    def rule(self, seen: Sighting, where: Trial) -> Ruled:
        signature, kernel = seen.report.signature, where.kernel
        recipes = list(dict.fromkeys(self._recipes(seen, where)))
        for run, recipe in itertools.product(range(REPEATS), recipes):
            if again := self._sighting(kernel, recipe, run, signature):
                break
        else:
            return Ruled(Ruling.ONCE, seen, kernel, recipes[0])
        if ruling := self._excuse(
            again, self._trial(kernel, recipe, run), recipe, is_steady=not run
        ):
            return Ruled(ruling, again, kernel, recipe)

        def on(patch: Patch) -> Sighting | None:
            kernel = self.context.kernel(patch)
            try:
                runs = (self._sighting(kernel, recipe, n, signature) for n in range(2 * run + 1))
                return next(filter(None, runs), None)
            except GuestLost:  # It does not boot, as the check `boot` has said.
                return None

        patches = [one for one in self.context.building() if one.number < one.total]
        patches.append(self.context.submission.patches[-1])
        patch = patches[bisect.bisect_left(patches[:-1], True, key=lambda one: bool(on(one)))]
        return Ruled(Ruling.SERIES, on(patch) or again, self.context.kernel(patch), recipe, patch)

    def _recipes(self, seen: Sighting, where: Trial) -> Iterator[Recipe]:
        """Yield the job that seems to be the cause, and then all that its guest had run."""
        load = Job(" ".join(["load", *self.context.modules()]))
        own = [] if seen.attempt is None else [where.attempts[seen.attempt]]
        for attempts in (own, where.attempts):
            yield Recipe((load, *map(_repeatable, attempts)), seen.is_leak)

    def _excuse(
        self, seen: Sighting, where: Trial, recipe: Recipe, *, is_steady: bool
    ) -> Ruling | None:
        """Return why a report that has come again does not fail the series, if it does not."""
        words = set(seen.report.signature.replace("|", " ").split())
        is_in_changed_file = any(words & unit.functions for unit in self.units)
        _, on_failed_stack = kernel_log.named_code(seen.injected)
        is_warning = seen.report.signature.startswith("WARN |")
        if is_warning and words & on_failed_stack and not is_in_changed_file:
            return Ruling.EXPECTED

        own = {one.report.signature for one in where.sightings}
        # A stale pointer can hide a leak from a scan, so one clean run shows little.
        for run in range((2 if seen.is_leak else 1) if is_steady else UNSTEADY_RUNS):
            try:
                base = self._trial(self.context.base_kernel(), recipe, run)
            except (Unavailable, GuestLost):
                return Ruling.NO_BASE
            old = {one.report.signature for one in base.sightings} | base.at_boot
            if seen.report.signature in old:
                return Ruling.BASE
            if not _is_comparable(base, recipe, seen, others=old - own - base.at_boot):
                return Ruling.NO_BASE
        is_injected = any(job.tries for job in recipe.jobs)
        was_tried = any(one.allocations for one in base.attempts if one.job.tries)
        return Ruling.OLD_CODE if is_injected and not (was_tried or is_in_changed_file) else None

    def _sighting(self, kernel: Build, recipe: Recipe, run: int, signature: str) -> Sighting | None:
        sightings = self._trial(kernel, recipe, run).sightings
        return next((one for one in sightings if one.report.signature == signature), None)

    def _trial(self, kernel: Build, recipe: Recipe, run: int) -> Trial:
        if (key := (kernel, recipe, run)) not in self._trials:
            self.context.progress.say(f"exercising again, on {kernel}: {recipe.jobs[-1]}")
            runner = self.context.runner().labelled(f"exercise-again-{len(self._trials) + 1}")
            with trial.begun(runner, kernel, recipe.jobs, scans=recipe.scans) as one:
                one.run(recipe.jobs)
                one.finish(scan=recipe.scans)
            self._trials[key] = one
        return self._trials[key]


def _repeatable(attempt: Attempt) -> Job:
    if not attempt.job.tries:
        return Job(attempt.job.action)
    return replace(attempt.job, tries=min(MOST_TRIES, attempt.reached + MORE_TRIES))


def _is_comparable(base: Trial, recipe: Recipe, seen: Sighting, *, others: set[str]) -> bool:
    """Tell whether the base had its chance to give a report.

    One of the same form that only the base gives may be the same, in a function that has moved.
    """
    form = seen.report.signature.partition(" | ")[0]
    has_ended = len(base.attempts) == len(recipe.jobs) and not base.loss
    has_ended &= all(one.ending in ("ends", "is refused") for one in base.attempts)
    is_blind = base.has_lockdep_off and bool(others or base.at_boot) and not seen.is_leak
    return has_ended and not is_blind and not any(one.startswith(f"{form} |") for one in others)
