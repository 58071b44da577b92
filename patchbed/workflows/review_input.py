"""The series to review: one under patches/, or one from mail."""

import dataclasses
import shutil
from typing import TYPE_CHECKING

from patchbed.errors import BadInput, unknown
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import envelope, prerequisites, series, worktree
from patchbed.source.history import History
from patchbed.source.series import Series
from patchbed.workspace import Workspace

if TYPE_CHECKING:
    from patchbed.source.mail.series import MailedSeries

RANGE = "local-commits"  # the name of a series that --range gives


def find(place: Workspace, progress: Progress, *, name: str, mail: str, msgid: str) -> Series:
    """Return the series that --series, --mail or --msgid names. The caller locks place.build."""
    if mail or msgid:
        from patchbed.source.mail import reader  # b4 is slow to import.

        if (name and not (place.patches / name).is_dir()) or "/" in name or name.startswith("."):
            raise BadInput(f"there is no series {name!r} under patches/")
        return of_mail(place, reader.read(progress, mail=mail, msgid=msgid), name, progress)
    if not name:
        raise BadInput(
            "say what to review, with --series NAME, --mail PATH, --msgid ID or --range A..B"
        )
    available = series.available(place)
    if name not in available:
        raise unknown("series", name, available)
    for stacked in series.select(available, [name]):
        tree = worktree.Worktree(place.trees / stacked.name)
        if tree.exists() and (work := tree.unexported()):
            progress.say(f"reviewing what patches/ has, though {tree.path} has {work}")
    return available[name]


def of_range(place: Workspace, wanted: BuildSettings, commits: str) -> tuple[Series, str]:
    """Return the user's own commits as a series, and the commit that it is on."""
    if not (history := History.of(wanted.source, "")):
        raise BadInput("--range needs a git clone: run it in one, or give --source")
    shutil.rmtree(folder := place.build / "mail" / RANGE, ignore_errors=True)
    base = history.export(commits, folder.absolute())
    return Series(folder), base


def of_mail(place: Workspace, found: "MailedSeries", name: str, progress: Progress) -> Series:
    """Import the mail under build/, as a new revision of the series of that name in patches/."""
    from patchbed.source.mail import store

    folder = place.build / "mail" / (name or found.name)
    if (stored := place.patches / folder.name).is_dir():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(stored, folder)
    (folder / envelope.FILE).unlink(missing_ok=True)  # The same patches may have gone elsewhere.
    folder.parent.mkdir(parents=True, exist_ok=True)
    one = store.store(found, folder, force=True)
    # These are not stored, since patches/ may have other series by the next review.
    below = prerequisites.find(found.prerequisites, place, one.name, progress)
    return dataclasses.replace(one, stacks_on=(*one.stacks_on, *below))
