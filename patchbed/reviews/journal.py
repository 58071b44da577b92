"""The results of a review that was cut short, so that the same command goes on from them."""

from dataclasses import dataclass, field
from pathlib import Path

from patchbed import state
from patchbed.reviews.check import Stage
from patchbed.reviews.plan import Task
from patchbed.reviews.results import Result, Status


@dataclass(frozen=True)
class _Saved:
    key: str
    results: dict[str, list[Result]] = field(default_factory=dict)  # by task


class Journal:
    def __init__(self, file: Path, key: str) -> None:
        """`key` is a digest of all that the review's results depend on."""
        saved = state.load(file, _Saved)
        self.is_resumed = bool(saved and saved.key == key)
        self._file, self._saved = file, saved if saved and self.is_resumed else _Saved(key)

    def results_of(self, task: Task) -> list[Result] | None:
        return self._saved.results.get(_name(task))

    def add(self, task: Task, results: list[Result]) -> None:
        """Keep what a guest has shown. The cache has all that comes before the boot."""
        has_run = all(result.status is not Status.NOT_RUN for result in results)
        if task.stage >= Stage.BOOT and results and has_run:
            self._saved.results[_name(task)] = results
        state.save(self._file, self._saved)

    def discard(self) -> None:
        """The next review runs its tests again."""
        self._file.unlink(missing_ok=True)


def _name(task: Task) -> str:
    return f"{task.patch} {task.check}"
