"""A test bed for Linux kernel patches. docs/api.md describes the names that it exports."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchbed.api import build, review, run
    from patchbed.errors import Error
    from patchbed.kbuild.kernel import Kernel
    from patchbed.reviews.check import Check, Scope, Stage
    from patchbed.reviews.context import Context
    from patchbed.reviews.output.review import Review
    from patchbed.reviews.patches import Patch, Submission
    from patchbed.reviews.plan import Plan
    from patchbed.reviews.results import Finding, Result
    from patchbed.runs.report import Case, Outcome, Report
    from patchbed.runs.shell import Shell
    from patchbed.runs.suite import Suite

__all__ = [
    "Case",
    "Check",
    "Context",
    "Error",
    "Finding",
    "Kernel",
    "Outcome",
    "Patch",
    "Plan",
    "Report",
    "Result",
    "Review",
    "Scope",
    "Shell",
    "Stage",
    "Submission",
    "Suite",
    "build",
    "review",
    "run",
]

_EXPORTS = {
    "api": ("build", "review", "run"),
    "errors": ("Error",),
    "kbuild.kernel": ("Kernel",),
    "reviews.check": ("Check", "Scope", "Stage"),
    "reviews.context": ("Context",),
    "reviews.output.review": ("Review",),
    "reviews.patches": ("Patch", "Submission"),
    "reviews.plan": ("Plan",),
    "reviews.results": ("Finding", "Result"),
    "runs.report": ("Case", "Outcome", "Report"),
    "runs.shell": ("Shell",),
    "runs.suite": ("Suite",),
}


def __getattr__(name: str) -> object:
    """Import a name only when it is asked for, so that every command starts quickly."""
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
