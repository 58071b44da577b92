"""The errors that a user sees. Each kind has its own exit status."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """A few lines for the user: the cause, the log and the next step."""

    status: int

    @property
    def summary(self) -> str:
        """Its first line, which names the cause."""
        return str(self).partition("\n")[0]


class CheckFailed(Error):
    """A test or a check ran, and failed."""

    status = 1


class BadInput(Error):
    """A flag, a setting or a file of the user's is wrong."""

    status = 2


class HostError(Error):
    """The host or the build failed."""

    status = 3


class GuestLost(Error):
    """The guest crashed or hung."""

    status = 4


def unknown(kind: str, name: str, known: Iterable[str]) -> BadInput:
    """The error for a name that is not among the known ones."""
    choices = sorted(known)
    if len(choices) > 12:
        nearest = difflib.get_close_matches(name, choices)
        hint = f"Nearest: {', '.join(nearest)}" if nearest else "Nothing has a similar name."
    else:
        hint = f"Known: {', '.join(choices) or 'none'}"
    return BadInput(f"unknown {kind} {name!r}. {hint}")
