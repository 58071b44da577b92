"""The tasks: they parse flags, call stages and print.

Every module in this package is searched for tasks. To keep start-up fast, a task imports slow
modules inside its own function.
"""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import configured, discovery, preloading, settings_file
from patchbed.errors import unknown
from patchbed.tasks import usage
from patchbed.tasks.base import Task, end_quietly_on_closed_pipe, exiting
from patchbed.workspace import INSTALLED, PROGRAM, PROGRAM_VARIABLE, SHIPPED, Workspace


def collection(root: Path) -> Collection:
    """Return all tasks, for the workspace at `root`. Both `invoke` and `patchbed` start here."""
    preloading.spare_the_collector()
    end_quietly_on_closed_pipe()
    os.environ[PROGRAM_VARIABLE] = PROGRAM
    # A checkout's .patchbed may be a link, and must keep its name.
    workspace = Workspace(root.absolute() if Workspace(root).checkout else root.resolve())
    with exiting():
        discovery.require_own(workspace)
        settings_file.check(root)
    settings_file.make_invoke_read_utf8()
    has_our_tests = not INSTALLED and workspace.root == SHIPPED
    namespace = Collection(*(task for task in load() if task.name != "check" or has_our_tests))
    namespace.add_task(_help_for(namespace))
    defaults = configured.defaults(workspace)
    namespace.configure({**defaults, settings_file.OWN_KEY: {"workspace": str(workspace.root)}})
    return namespace


def load() -> list[Task]:
    names = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    return [value for value in values if isinstance(value, Task)]


def _help_for(namespace: Collection) -> Task:
    def help(c: Context) -> None:
        """Show the tasks, or with a task's name after it, that task's flags."""
        names = sys.argv[sys.argv.index("help") + 1 :] if "help" in sys.argv else []
        with exiting():
            if names and names[0] not in namespace.tasks:
                raise unknown("task", names[0], namespace.tasks)
        tasks = namespace.tasks
        print(
            usage.of_task(names[0], tasks) if names else usage.overview(tasks), end="", flush=True
        )
        raise Exit  # The task that it names must not run.

    return Task(help)
