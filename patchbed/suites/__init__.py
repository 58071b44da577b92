"""What can be run in a guest. A module here that defines SUITE is what `--suite NAME` finds."""

import importlib
import pkgutil

from patchbed.errors import unknown
from patchbed.run.suite import Suite


def find(name: str) -> Suite:
    paths = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    modules = map(importlib.import_module, paths)
    suites: dict[str, Suite] = {m.SUITE.name: m.SUITE for m in modules if hasattr(m, "SUITE")}
    if name.lower() not in suites:
        raise unknown("suite", name, suites)
    return suites[name.lower()]
