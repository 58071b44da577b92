"""How long each slow step took on this host the last time, to say how long is left of it."""

import re
from contextlib import suppress
from pathlib import Path

from patchbed import cache, state

MOST = 200


def of(step: str) -> float:
    """Return its seconds, or 0 if it has never been slow here."""
    return _load().get(_key(step), 0)


def remember(step: str, seconds: float) -> None:
    others = [(key, value) for key, value in _load().items() if key != _key(step)]
    with suppress(OSError):
        state.save(_file(), dict([*others[-MOST:], (_key(step), seconds)]))


def in_words(seconds: float) -> str:
    return f"{round(seconds / 60)} min" if seconds >= 100 else f"{max(1, round(seconds))} s"


def _key(step: str) -> str:
    """Steps that differ only in a path or a number take about as long."""
    return re.sub(r"\S*[/\d]\S*", "", step)


def _load() -> dict[str, float]:
    with suppress(OSError):
        return state.load(_file(), dict[str, float]) or {}
    return {}


def _file() -> Path:
    return cache.root() / cache.DURATIONS
