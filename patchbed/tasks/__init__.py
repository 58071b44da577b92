"""The tasks: they parse flags, call stages and print.

Every module here is searched for them. Whatever is slow to import is imported by the task that
needs it.
"""

import importlib
import pkgutil
from pathlib import Path

from invoke.collection import Collection

from patchbed import settings
from patchbed.tasks.base import Task, check_configuration, exiting


def collection(root: Path) -> Collection:
    with exiting():
        check_configuration(root)
    modules = map(
        importlib.import_module, (m.name for m in pkgutil.iter_modules(__path__, f"{__name__}."))
    )
    namespace = Collection(*(v for m in modules for v in vars(m).values() if isinstance(v, Task)))
    namespace.configure({**settings.defaults(), "workspace": str(root.resolve())})
    return namespace
