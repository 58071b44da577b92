"""How a stage says what it is doing without printing."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Hears nothing. The tasks pass a subclass that shows it."""

    def say(self, text: str) -> None:
        """A step begins, or a choice was made that the user should know of."""

    def say_once(self, text: str) -> None:
        """The same, for what holds for each of a command's many guests or builds."""
        self.say(text)

    def count(self, done: int, expected: int, unit: str = "files") -> None:
        """The current step has come this far. `expected` is 0 if it is not known."""

    def received(self, done: int, expected: int) -> None:
        """The same for a download, in bytes."""
        self.count(done >> 20, expected >> 20, "MiB")

    def rename(self, text: str) -> None:
        """The current step has gone on to other work."""

    @contextmanager
    def step(self, text: str, *, often_quick: bool = False) -> Iterator[None]:
        """Wrap a step that may take long. If `often_quick`, it is named only when slow."""
        if not often_quick:
            self.say(text)
        yield


SILENT = Progress()
