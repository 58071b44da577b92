"""Starting Python's modules as child processes, so that they load nothing from a kernel tree."""

import os
import sys
from dataclasses import dataclass

from patchbed import discovery
from patchbed.source import tracked
from patchbed.workspace import Workspace

# The files in which pytest looks for its settings, in its own order.
PYTEST_CONFIGS = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)


def module(name: str) -> list[str]:
    """Return the command that runs a module. -P keeps the current directory out of sys.path."""
    return [sys.executable, "-P", "-m", name]


@dataclass(frozen=True)
class Pytest:
    """How to start pytest at the top of a workspace."""

    command: list[str]
    env: dict[str, str]

    @classmethod
    def of(cls, workspace: Workspace) -> "Pytest":
        """Keep pytest from the settings, plug-ins and modules that a kernel tree tracks."""
        root, names = workspace.root, (*PYTEST_CONFIGS, "conftest.py")
        beside = root.glob("test*/conftest.py")  # pytest loads these if it is given no path.
        discovery.refuse_tracked([*(root / name for name in names), *beside])
        # Without -P, since the user's tests may import modules from the top of the workspace.
        command, env = [sys.executable, "-m", "pytest"], dict(os.environ)
        if tracked.by_kernel(root.iterdir()):
            env["PYTHONSAFEPATH"] = "1"  # Unlike -P, this also reaches pytest-xdist's workers.
        above = {*root.parents, *root.resolve().parents}
        if tracked.by_kernel(folder / name for folder in above for name in names):
            own = (root / name for name in PYTEST_CONFIGS if (root / name).is_file())
            command += [f"--config-file={next(own, os.devnull)}", f"--confcutdir={root}"]
        return cls(command, env)
