"""Taking `watch`'s word for which files were saved, until there is time to look at the others."""

from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from patchbed.errors import Error

Value = TypeVar("Value")


@dataclass
class Saves:
    paths: Collection[Path]
    # Each reads a whole folder, and tells whether that has the tree which was guessed.
    unchecked: list[Callable[[], bool]] = field(default_factory=list)
    were_all: bool = True

    def within(self, folder: Path) -> set[str]:
        top, paths = folder.resolve(), (path.parent.resolve() / path.name for path in self.paths)
        return {str(path.relative_to(top)) for path in paths if path.is_relative_to(top)}

    def check(self) -> bool:
        while self.unchecked:
            self.were_all &= self.unchecked[-1]()
            self.unchecked.pop()
        return self.were_all

    def relied_on_by(self, work: Callable[[], Value]) -> Value:
        """Do some work with trees that are guessed. If one was wrong, do it again without that."""
        outer = trusted.set(self)
        try:
            result = work()
            if self.check():
                return result
        except Error:
            if self.check():
                raise
        finally:
            trusted.reset(outer)
        return work()


announced: list[Saves] = []  # for this process's first build
trusted = ContextVar[Saves | None]("trusted", default=None)
