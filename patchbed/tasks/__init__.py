"""The tasks: they parse flags, call stages and print.

Whatever is slow to import is imported by the task that needs it.
"""

from pathlib import Path

from invoke.collection import Collection

from patchbed import settings
from patchbed.tasks import (
    bisecting,
    building,
    editing,
    guests,
    host,
    mail,
    reviewing,
    scripts,
    testing,
)
from patchbed.tasks.base import Task, check_configuration, exiting


def collection(root: Path) -> Collection:
    with exiting():
        check_configuration(root)
    modules = bisecting, building, editing, guests, host, mail, reviewing, scripts, testing
    namespace = Collection(*(v for m in modules for v in vars(m).values() if isinstance(v, Task)))
    namespace.configure({**settings.defaults(), "workspace": str(root.resolve())})
    return namespace
