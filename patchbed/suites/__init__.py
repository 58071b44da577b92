"""What can be run in a guest. `--suite NAME` finds a SUITE here or in the workspace's suites/."""

import importlib
import pkgutil

from patchbed import plugins
from patchbed.errors import BadInput, unknown
from patchbed.runs.suite import Suite
from patchbed.workspace import Workspace

OWN = "suites"  # the directory of the workspace


def find(name: str, workspace: Workspace) -> Suite:
    paths = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    modules = map(importlib.import_module, paths)
    suites: dict[str, Suite] = {m.SUITE.name: m.SUITE for m in modules if hasattr(m, "SUITE")}
    for own in plugins.load(directory := workspace.root / OWN, "SUITE", Suite):
        if suites.setdefault(own.name.lower(), own) is not own:
            raise BadInput(f"two suites are named {own.name!r}. Rename the one in {directory}")
    if name.lower() not in suites:
        raise unknown("suite", name, suites)
    return suites[name.lower()]
