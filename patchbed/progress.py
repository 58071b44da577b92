"""How a stage says what it is doing without printing."""


class Progress:
    """Hears nothing. The tasks pass a subclass that shows it."""

    def say(self, text: str) -> None:
        """A step begins, or a choice was made that the user should know of."""

    def count(self, done: int, expected: int) -> None:
        """The current step has come this far."""

    def received(self, done: int, expected: int) -> None:
        """A download has come this far, in bytes. `expected` is 0 if the server does not say."""


SILENT = Progress()
