"""The tasks: they parse flags, call stages and print.

Every module in this package is searched for tasks. To keep start-up fast, a task imports slow
modules inside its own function.
"""

import importlib
import os
import pkgutil
from pathlib import Path

from invoke.collection import Collection

from patchbed import configured, discovery, settings_file
from patchbed.tasks.base import Task, end_quietly_on_closed_pipe, exiting
from patchbed.workspace import PROGRAM, PROGRAM_VARIABLE, Workspace


def collection(root: Path) -> Collection:
    """Return all tasks, for the workspace at `root`. Both `invoke` and `patchbed` start here."""
    end_quietly_on_closed_pipe()
    os.environ[PROGRAM_VARIABLE] = PROGRAM
    # A checkout's .patchbed may be a link, and must keep its name.
    workspace = Workspace(root.absolute() if Workspace(root).checkout else root.resolve())
    with exiting():
        discovery.require_own(workspace)
        settings_file.check(root)
    settings_file.make_invoke_read_utf8()
    modules = map(
        importlib.import_module, (m.name for m in pkgutil.iter_modules(__path__, f"{__name__}."))
    )
    namespace = Collection(*(v for m in modules for v in vars(m).values() if isinstance(v, Task)))
    defaults = configured.defaults(workspace)
    namespace.configure({**defaults, settings_file.OWN_KEY: {"workspace": str(workspace.root)}})
    return namespace
