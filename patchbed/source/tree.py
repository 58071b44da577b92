"""A kernel's source at one state, with or without series."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbed.source.repo import Repo
from patchbed.trust import USER, Trust


@dataclass(frozen=True)
class Tree:
    repo: Repo
    id: str  # git's name for the content
    origin: str
    base: str  # VERSION.PATCHLEVEL
    series: tuple[str, ...] = ()
    trust: Trust = USER
    commit: str = ""  # of the source, if it was given a ref
    unpatched: str = ""  # the id before any series, if it has one
    version: str = field(default="", compare=False)  # such as 7.3.8, 7.4-rc1 or next-20261002
    # If it is a base: the name that --base gave, and the one that gives this very source again.
    asked: str = field(default="", compare=False)
    pinned: str = field(default="", compare=False)
    # Where the user edits its files, the likeliest first. See user_files.py.
    user_folders: tuple[Path, ...] = field(default=(), compare=False)
    # Where its relative links out of the tree start. It is only needed until series are applied.
    folder: Path | None = field(default=None, compare=False)

    @property
    def cache_key(self) -> object:
        return self.id, self.trust

    @property
    def seed(self) -> "Tree | None":
        """The tree under its first sandboxed series, if it has one."""
        if not self.trust.seed:
            return None
        series = () if self.trust.seed == self.unpatched else self.series
        below = replace(self, id=self.trust.seed, series=series, trust=self.trust.without_series())
        return below.as_base_of(self)

    def as_base_of(self, patched: "Tree") -> "Tree":
        """Return this tree, marked if need be so that `patched` can start from its objects."""
        is_seed = self.id == patched.trust.seed and not self.trust.seed
        return replace(self, trust=replace(self.trust, exposed=is_seed))

    def confined(self) -> "Tree":
        """If this tree is a seed, have it built in a copy of the seed's objects."""
        trust = replace(self.trust, exposed=False, confined=True, seed=self.id)
        return replace(self, trust=trust) if self.trust.exposed else self
