"""A test bed for Linux kernel patches. docs/architecture.md has the map."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchbed.kbuild.kernel import Kernel
    from patchbed.run.report import Case, Outcome
    from patchbed.run.shell import Shell
    from patchbed.run.suite import Suite

__all__ = ["Case", "Kernel", "Outcome", "Shell", "Suite"]

_MODULES = {
    "Case": "run.report",
    "Kernel": "kbuild.kernel",
    "Outcome": "run.report",
    "Shell": "run.shell",
    "Suite": "run.suite",
}


def __getattr__(name: str) -> object:
    """Import a name only when it is asked for, so that every command starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
