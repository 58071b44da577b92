"""The results of a review that was cut short, so that the same command goes on from them."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import state
from patchbed.reviews.check import Stage
from patchbed.reviews.plan import Task
from patchbed.reviews.results import Result, Status
from patchbed.runs.journal import Journal as RunJournal
from patchbed.workspace import Workspace


@dataclass(frozen=True)
class _Saved:
    key: str
    results: dict[str, list[Result]] = field(default_factory=dict)  # by task


class Journal:
    def __init__(self, place: Workspace, key: str) -> None:
        """`key` is a digest of all that the review's results depend on."""
        self._file = _directory(place) / "results.json"
        saved = state.load(self._file, _Saved)
        self.is_resumed = bool(saved and saved.key == key)
        self._saved = saved if saved and self.is_resumed else _Saved(key)
        if not self.is_resumed:
            self.discard()
            state.save(self._file, self._saved)

    def results_of(self, task: Task) -> list[Result] | None:
        return self._saved.results.get(_name(task))

    def add(self, task: Task, results: list[Result]) -> None:
        """Keep what the boot and the tests have shown.

        The cache has all that comes before them. What comes after them depends on which tests
        have passed, and that may change when a task that was not run is tried again.
        """
        has_run = all(result.status is not Status.NOT_RUN for result in results)
        if Stage.BOOT <= task.stage < Stage.COVERAGE and results and has_run:
            self._saved.results[_name(task)] = results
            state.save(self._file, self._saved)

    def discard(self) -> None:
        """Forget it all, so that the next review runs its tests again."""
        shutil.rmtree(self._file.parent, ignore_errors=True)


def of_run(place: Workspace, label: str) -> RunJournal:
    """Return the journal for one run of a suite, with the tests that it has finished already."""
    return RunJournal(_directory(place) / f"{label}.jsonl", resume=True)


def _directory(place: Workspace) -> Path:
    return place.build / "journal"


def _name(task: Task) -> str:
    return f"{task.patch} {task.check}"
