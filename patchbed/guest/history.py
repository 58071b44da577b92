"""What has happened in a guest, kept on disk for the next command that finds it."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import state


@dataclass(frozen=True)
class Checkpoint:
    """How much of the kernel's trouble some command has judged."""

    offset: int = 0  # in the console
    taints: str = ""  # the flags that are accounted for
    allowed_by: list[str] = field(default_factory=list)  # the patterns, if they allowed a report


@dataclass(frozen=True)
class History:
    folder: Path

    def begin(self) -> None:
        self.end()
        self.folder.mkdir()
        state.save(self.folder / "checkpoint.json", Checkpoint())

    def end(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def checkpoint(self) -> Checkpoint | None:
        """None once the guest has been stopped. It outlasts a guest that ends by itself."""
        return state.load(self.folder / "checkpoint.json", Checkpoint)

    def advance(self, checkpoint: Checkpoint) -> None:
        """Commands that share a guest may finish in any order, so this never goes back."""
        if (last := self.checkpoint()) and last.offset <= checkpoint.offset:
            state.save(self.folder / "checkpoint.json", checkpoint)

    @property
    def used(self) -> bool:
        """Whether anything of the user's has run in it."""
        return (self.folder / "used").exists()

    @property
    def troubled(self) -> bool:
        """Whether a verdict on it has found trouble."""
        return (self.folder / "troubled").exists()

    def mark_used(self) -> None:
        self._mark("used")

    def mark_troubled(self) -> None:
        self._mark("troubled")

    def _mark(self, name: str) -> None:
        if self.folder.exists():
            (self.folder / name).touch()
