"""A row of the benchmark's table: the samples of one measurement, and its target."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    title: str
    target: float  # the most that `value` may be
    ours: tuple[float, ...]
    against: tuple[float, ...] = ()  # virtme-ng's times, or ours with less input
    unit: str = "s"

    @property
    def value(self) -> float:
        """The ratio of the medians, or else our median."""
        return statistics.median(self.ours) / statistics.median(self.against or [1])

    @property
    def met(self) -> bool:
        return self.value <= self.target

    def cells(self) -> tuple[str, ...]:
        ratio, unit = (f"{self.value:.3f}", "") if self.against else ("", f" {self.unit}")
        samples = self._summary(self.ours), self._summary(self.against)
        return self.title, *samples, ratio, f"{self.target:g}{unit}", "met" if self.met else "short"

    def _summary(self, samples: tuple[float, ...]) -> str:
        if not samples:
            return ""
        median = f"{_rounded(statistics.median(samples))} {self.unit}"
        if len(samples) == 1:
            return median
        return f"{median} ({_rounded(min(samples))} to {_rounded(max(samples))})"


HEADINGS = "what is measured", "median (range)", "against", "ratio", "target", ""


def _rounded(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"
