"""The folder that a run leaves its results in."""

import shutil
from pathlib import Path

from patchbed.runs import lockdep, provenance

JUNIT, CONSOLE, PYTEST_LOG, DUMP = "junit.xml", "console.log", "pytest.log", "vmcore"
COMMAND_LOG = "command.log"


def clear(folder: Path) -> None:
    """Delete the last run's results, so that nobody can take them for the next one's."""
    for name in (JUNIT, CONSOLE, PYTEST_LOG, COMMAND_LOG, DUMP, lockdep.FILE, *provenance.FILES):
        (folder / name).unlink(missing_ok=True)
    for subfolder in (*folder.glob("guest-[0-9]*"), *folder.glob("run-[0-9]*")):
        shutil.rmtree(subfolder)
