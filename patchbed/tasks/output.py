"""Printing. Messages and progress go to standard error, and results to standard output."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from patchbed.files import printable
from patchbed.progress import Progress
from patchbed.tasks import durations

if TYPE_CHECKING:
    import rich.progress

SECONDS_BETWEEN_LINES = 10, 20  # before the first line about a step, and between the others
SECONDS_UNTIL_SLOW = 2
SECONDS_BETWEEN_LOOKS = 0.5
SHARE_FOR_ESTIMATE = 0.04  # Before that, the time is mostly that of kbuild's own tools.


def say(text: str) -> None:
    print(f"patchbed: {printable(text)}", file=sys.stderr, flush=True)


def table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, map(str, row), widths)).rstrip(), flush=True)


@dataclass(eq=False)
class Step:
    """How far a step has come. One with nothing to count goes by how long it took last time."""

    text: str
    began: float = field(default_factory=time.monotonic)
    done: int = 0
    expected: int = 0
    unit: str = ""
    thread: int = field(default_factory=threading.get_ident)

    def status(self, now: float) -> tuple[float | None, str]:
        """Return the share that is done, if that is known, and the same in words."""
        elapsed = now - self.began
        if self.done and self.expected >= self.done:
            share, about = self.done / self.expected, "about " if self.unit == "files" else ""
            amount = f"{self.done} of {about}{self.expected} {self.unit}"
            if share < SHARE_FOR_ESTIMATE:
                return share, amount
            return share, f"{amount}, about {durations.in_words(elapsed / share - elapsed)} left"
        so_far = f"{self.done} {self.unit}" if self.done > 1 else durations.in_words(elapsed)
        if not self.done and (usual := durations.of(self.text)) > elapsed:
            return (
                elapsed / usual,
                f"{so_far} so far, about {durations.in_words(usual - elapsed)} left",
            )
        return None, f"{so_far} so far"


class ShownProgress(Progress):
    """Shows the newest step as a bar on a terminal, and elsewhere as a line now and then."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._steps: list[Step] = []
        self._said_once: set[str] = set()
        self._next_line = 0.0
        self._lock = threading.RLock()

    def say(self, text: str) -> None:
        with self._lock:
            self._end_bar()
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES[0]
            say(text)

    def say_once(self, text: str) -> None:
        if text not in self._said_once:
            self._said_once.add(text)
            self.say(text)

    def count(self, done: int, expected: int, unit: str = "files") -> None:
        with self._lock:
            if step := self._innermost():
                step.done, step.expected, step.unit = done, expected, unit

    def rename(self, text: str) -> None:
        with self._lock:
            if (step := self._innermost()) and step.text != text:
                self._finish(step)
                step.text, step.began, step.done, step.expected = text, time.monotonic(), 0, 0

    @contextmanager
    def step(self, text: str, *, often_quick: bool = False) -> Iterator[None]:
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(SECONDS_BETWEEN_LOOKS):
                self._show()

        with super().step(text, often_quick=often_quick):
            with self._lock:
                self._steps.append(step := Step(text))
            (watcher := threading.Thread(target=watch, daemon=True)).start()
            try:
                yield
                self._finish(step)
            finally:
                ended.set()
                watcher.join()
                with self._lock:
                    self._steps.remove(step)
                    self._end_bar()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()

    def _innermost(self) -> Step | None:
        """A thread with no step of its own is helping with another's."""
        own = [step for step in self._steps if step.thread == threading.get_ident()]
        return next(reversed(own or self._steps), None)

    def _finish(self, step: Step) -> None:
        if (seconds := time.monotonic() - step.began) > SECONDS_UNTIL_SLOW and not step.done:
            durations.remember(step.text, seconds)

    def _show(self) -> None:
        with self._lock:
            now, step = time.monotonic(), self._steps[-1]
            if now - step.began < SECONDS_UNTIL_SLOW:
                return
            name = step.text.partition(" (log: ")[0]
            if sys.stderr.isatty():
                share, words = step.status(now)
                bar = self._bar = self._bar or _start_bar()
                shown = {"description": printable(name), "words": words, "completed": share or 0}
                bar.tasks[0].total = share and 1
                bar.update(bar.task_ids[0], **shown)  # type: ignore[arg-type]
            elif now >= max(self._next_line, step.began + SECONDS_BETWEEN_LINES[0]):
                say(f"{name}: {step.status(now)[1]}")
                self._next_line = now + SECONDS_BETWEEN_LINES[1]

    def _end_bar(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def _start_bar() -> "rich.progress.Progress":
    from rich import console, progress

    name, words = (
        progress.TextColumn(text, markup=False)
        for text in ("{task.description:.40}", "{task.fields[words]}")
    )
    bar = progress.Progress(
        *(name, progress.BarColumn(bar_width=20), words),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    bar.add_task("", total=None, words="")
    bar.start()
    return bar
