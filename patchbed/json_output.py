"""The keys that every object printed by --json has."""

from pathlib import Path

FORMAT = 1  # Raise it when a key changes its meaning or goes away.


def head(passed: bool | None, image: Path | None) -> dict[str, object]:
    """Return the common keys. `passed` is None for a task that judges nothing."""
    verdict = None if passed is None else "passed" if passed else "failed"
    return {"format": FORMAT, "verdict": verdict, "kernel": image and str(image)}
