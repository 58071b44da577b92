"""Asking a user's clone about its commits."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from patchbed.process import CommandFailed
from patchbed.source.repo import ask


@dataclass(frozen=True)
class History:
    clone: Path
    tip: str

    @classmethod
    def of(cls, source: str, commit: str) -> "History | None":
        """None for a tarball, a URL or a plain folder. Without a commit, the tip is HEAD."""
        return (
            cls(Path(source), commit or "HEAD")
            if source and Path(source, ".git").exists()
            else None
        )

    @property
    def shallow(self) -> bool:
        return ask(self.clone, "rev-parse", "--is-shallow-repository").strip() == "true"

    def subject(self, commit: str) -> str | None:
        """None if there is no such commit, or several."""
        with contextlib.suppress(CommandFailed):
            options = "--no-patch", "--no-show-signature", "--format=%s", "--end-of-options"
            return ask(self.clone, "show", *options, f"{commit}^{{commit}}").strip()
        return None

    def has_ancestor(self, commit: str) -> bool:
        with contextlib.suppress(CommandFailed):
            ask(self.clone, "merge-base", "--is-ancestor", commit, self.tip)
            return True
        return False
