"""How often something went wrong with a series and without it, and what those counts tell."""

import math
from dataclasses import dataclass

FEW_RUNS = 3  # on each kernel, before a steady difference is believed
SOME_RUNS = 5  # before a difference of a single run is left at that
MOST_RUNS = 20
# Counts are looked at after every run, so each look must be stricter than the usual 5%.
BY_CHANCE = 0.01


@dataclass(frozen=True)
class Tally:
    bad: int  # runs with the series
    runs: int
    base_bad: int
    base_runs: int

    @property
    def excess(self) -> float:
        return self.bad / self.runs - self.base_bad / self.base_runs

    @property
    def steady(self) -> bool:
        return self.bad in (0, self.runs) and self.base_bad in (0, self.base_runs)

    @property
    def clearly_worse(self) -> bool:
        return self.excess == 1 or self._chance <= BY_CHANCE

    @property
    def may_yet_be_worse(self) -> bool:
        """Whether further runs are worth their time."""
        margin = 0 if self.runs < SOME_RUNS else 1
        return self.bad > self.base_bad + margin and self.runs < MOST_RUNS

    @property
    def _chance(self) -> float:
        """The chance of a split this uneven between equal kernels, by Fisher's exact test."""
        bad = self.bad + self.base_bad
        splits = sum(
            math.comb(self.runs, n) * math.comb(self.base_runs, bad - n)
            for n in range(self.bad, bad + 1)
        )
        return splits / math.comb(self.runs + self.base_runs, bad)
