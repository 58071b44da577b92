"""Whose code may run in a step. A tree carries its Trust to every build, guest and cache key."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from patchbed.settings import BuildSettings


class Sandboxing(enum.StrEnum):
    """Which trees run in the sandbox."""

    NEVER = "never"  # --no-sandbox
    IMPORTED = "imported"  # those with an imported series
    ALWAYS = "always"  # --sandbox, which takes the source and every series for a stranger's

    @classmethod
    def of(cls, settings: BuildSettings) -> "Sandboxing":
        if settings.sandbox_all:
            return cls.ALWAYS
        return cls.IMPORTED if settings.sandbox else cls.NEVER


@dataclass(frozen=True)
class Trust:
    sandboxing: Sandboxing = Sandboxing.IMPORTED
    # A digest of each piece of code that is not the user's own, in the order of applying them.
    strangers: tuple[str, ...] = ()
    # The id of the tree under the first sandboxed series. The sandbox starts from its objects.
    seed: str = field(default="", compare=False)
    # This tree is such a seed, so a stranger will see the object tree that it is built in.
    exposed: bool = field(default=False, compare=False)
    # This tree is such a seed, but is built in a copy of those objects, which stay as they are.
    confined: bool = False
    # Other names for parts of the same strangers' code: in a review, the tree after each patch.
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of_source(cls, sandboxing: Sandboxing, identity: str) -> "Trust":
        """Return the trust in a tree before any series. `identity` tells whose tree it is."""
        return cls(sandboxing, (identity,) if sandboxing is Sandboxing.ALWAYS else ())

    @property
    def sandboxed(self) -> bool:
        """Whether all that runs the tree's code, or reads what it has made, is in the sandbox."""
        return bool(self.strangers or self.confined) and self.sandboxing is not Sandboxing.NEVER

    @property
    def cache_key(self) -> object:
        """What a stranger's code has made serves nobody else."""
        return self.strangers, self.sandboxed

    def adding(self, strangers: Iterable[str], *, onto: str) -> "Trust":
        """Return the trust after more strangers' code is applied to the tree with the id `onto`."""
        everyone = *self.strangers, *strangers
        more = replace(self, strangers=everyone, exposed=False, confined=False)
        is_first = more.sandboxed and more != self and not self.seed
        return replace(more, seed=onto) if is_first else more

    def without_series(self) -> "Trust":
        source = self.strangers[:1] if self.sandboxing is Sandboxing.ALWAYS else ()
        return Trust(self.sandboxing, source)


USER = Trust()  # Only the user's own code runs.
