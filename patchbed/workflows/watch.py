"""Running a command anew on each save."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import watchfiles

from patchbed.progress import Progress
from patchbed.source.snapshot import SOURCE_FILE
from patchbed.workflows import standby

# A round may itself write other files, such as those that it fetches. They must not cancel it.
EDITED_FILE = re.compile(rf"{SOURCE_FILE.pattern}|.*\.(py|patch|config|toml)")

Changes = set[Path]


def on_each_save(
    words: Sequence[str], paths: Iterable[Path], *, ignored: Path, progress: Progress
) -> None:
    """Run a patchbed command now, and again whenever something under the paths has changed.

    Each round is a process of its own, which reads the settings anew and whose failure is not ours.
    """
    saves = _saves(paths, ignored)
    next(saves)  # The watching has now begun, so that no save falls before the first round.
    with standby.prepared(words) as command:
        changed = _round(command, set(), saves, progress)
    while True:
        with standby.prepared(words) as command:
            changed = changed or next(filter(None, saves))
            # An editor may have written a temporary file first.
            progress.say(f"{max(sorted(changed), key=os.path.exists)} has changed")
            changed = _round(command, changed, saves, progress)


def _saves(paths: Iterable[Path], ignored: Path) -> Iterator[Changes]:
    """Yield what has changed, some twenty times a second. Mostly that is nothing."""
    wanted = watchfiles.DefaultFilter(ignore_paths=[f"{ignored}/"])
    for found in watchfiles.watch(
        *paths, watch_filter=wanted, yield_on_timeout=True, rust_timeout=1
    ):
        yield {Path(name) for _, name in found}


def _round(
    command: standby.Standby, saved: Changes, saves: Iterator[Changes], progress: Progress
) -> Changes:
    """Run the command, unless an edit outdates it. Return what is left for the next round."""
    changed: Changes = set()
    command.go(saved)
    while (status := command.child.poll()) is None:
        changed |= next(saves)
        if any(EDITED_FILE.fullmatch(path.name) for path in changed):
            command.cancel()
            return saved | changed
    progress.say(f"that ended with status {status}. Waiting for a save")
    return changed
