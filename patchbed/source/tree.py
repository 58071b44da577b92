"""A kernel's source at one state, with or without series."""

from dataclasses import dataclass, field
from pathlib import Path

from patchbed.source.repo import Repo


@dataclass(frozen=True)
class Tree:
    repo: Repo
    id: str  # git's name for the content
    origin: str
    base: str  # VERSION.PATCHLEVEL
    series: tuple[str, ...] = ()
    untrusted_series: tuple[str, ...] = ()  # a digest of each imported series in it
    commit: str = ""  # of the source, if it was given a ref
    unpatched: str = ""  # the id before any series, if it has one
    version: str = field(default="", compare=False)  # such as 7.3.8, 7.4-rc1 or next-20261002
    # In a review: the id of the tree after each patch of its imported series.
    made_through: tuple[str, ...] = field(default=(), compare=False, kw_only=True)
    # If it is a base: the name that --base gave, and the one that gives this very source again.
    asked: str = field(default="", compare=False)
    pinned: str = field(default="", compare=False)
    # Where the user edits its files, the likeliest first. See user_files.py.
    user_folders: tuple[Path, ...] = field(default=(), compare=False)
    # These two say how to treat links out of it, and are only needed until series are applied.
    folder: Path | None = field(default=None, compare=False)  # where relative ones start
    confined: bool = field(default=False, compare=False)  # Refuse them, as with --sandbox.
