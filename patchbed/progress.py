"""How a stage says what it is doing without printing."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Hears nothing. The tasks pass a subclass that shows it."""

    def say(self, text: str) -> None:
        """A step begins, or a choice was made that the user should know of."""

    def count(self, done: int, expected: int) -> None:
        """The current step has come this far."""

    def received(self, done: int, expected: int) -> None:
        """A download has come this far, in bytes. `expected` is 0 if the server does not say."""

    @contextmanager
    def step(self, text: str, *, often_quick: bool = False) -> Iterator[None]:
        """Wrap a step with nothing to count. If `often_quick`, it is named only when slow."""
        if not often_quick:
            self.say(text)
        yield


SILENT = Progress()
