"""What each name was found to mean. It means that until the user asks for a refresh."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, state
from patchbed.errors import BadInput
from patchbed.source.bases import names
from patchbed.source.bases.names import Name


@dataclass(frozen=True)
class Pins:
    """A workspace keeps its own, so that nothing done elsewhere moves a name there.

    A name that is new to it starts as it was last found by any workspace, which needs no network.
    """

    own: Path

    def get(self, name: Name) -> Name | None:
        for file in self.own, _shared():
            with suppress(BadInput):
                if (pin := names.parse(_load(file).get(str(name), ""))).is_pinned:
                    return pin
        return None

    def keep(self, name: Name, pinned: str) -> None:
        _set(self.own, name, pinned)

    def share(self, name: Name, pinned: str) -> None:
        _set(_shared(), name, pinned)


def _shared() -> Path:
    return cache.root() / "downloads/names.json"


def _load(file: Path) -> dict[str, str]:
    return state.load(file, dict[str, str]) or {}


def _set(file: Path, name: Name, pinned: str) -> None:
    if _load(file).get(str(name)) != pinned:
        with cache.locked(_shared()):
            state.save(file, _load(file) | {str(name): pinned})
