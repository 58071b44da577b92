"""Printing. Messages and progress go to standard error, and results to standard output."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from patchbed.files import printable
from patchbed.progress import Progress

if TYPE_CHECKING:
    import rich.progress

SECONDS_BETWEEN_LINES = 20
SECONDS_UNTIL_SLOW = 2


def say(text: str) -> None:
    print(f"patchbed: {printable(text)}", file=sys.stderr, flush=True)


def table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, map(str, row), widths)).rstrip(), flush=True)


class ShownProgress(Progress):
    """Shows a progress bar on a terminal, and elsewhere a line every SECONDS_BETWEEN_LINES."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        self._end_bar()
        self._last_line = time.monotonic()
        say(text)

    def count(self, done: int, expected: int) -> None:
        self._show(done, expected, "files", f"{done} files compiled")

    def received(self, done: int, expected: int) -> None:
        done, expected = done >> 20, expected >> 20
        amount = f"{done} of {expected}" if expected else done
        self._show(done, expected or None, "MiB", f"{amount} MiB downloaded")

    def _show(self, done: int, expected: int | None, unit: str, line: str) -> None:
        if sys.stderr.isatty():
            bar = self._bar = self._bar or _start_bar(unit)
            bar.update(bar.task_ids[0], completed=done, total=expected)
        elif time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self.say(line)

    @contextmanager
    def step(self, text: str, *, often_quick: bool = False) -> Iterator[None]:
        started, ended = time.monotonic(), threading.Event()

        def remind() -> None:
            if often_quick and not ended.wait(SECONDS_UNTIL_SLOW):
                self.say(text)
            while not ended.wait(SECONDS_BETWEEN_LINES):
                self.say(f"still {text}, after {time.monotonic() - started:.0f} s")

        with super().step(text, often_quick=often_quick):
            (reminder := threading.Thread(target=remind, daemon=True)).start()
            try:
                yield
            finally:
                ended.set()
                reminder.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()

    def _end_bar(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def _start_bar(unit: str) -> "rich.progress.Progress":
    from rich import console, progress

    columns = progress.BarColumn(), f"{{task.completed}} {unit}", progress.TimeElapsedColumn()
    bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
    bar.add_task("", total=None)
    bar.start()
    return bar
