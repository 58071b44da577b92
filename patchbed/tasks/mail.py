"""The task that turns mail into a series."""

import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context

from patchbed.errors import BadInput
from patchbed.tasks.base import task, workspace
from patchbed.tasks.output import ShownProgress, say
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.source.mail.posting import Posting


@task(
    mail="an mbox (gzipped or not), a maildir, an .eml file, or a folder of .eml or .patch files",
    msgid="a message id or a lore URL, whose thread b4 fetches",
    name="the series' folder under patches/ (default: from its subject)",
    dry_run="show the series, and store nothing",
    json="print one JSON object",
    force="replace a series of that name, which is kept in a folder inside the new one",
)
def import_(
    c: Context,
    mail: str = "",
    msgid: str = "",
    name: str = "",
    dry_run: bool = False,
    json: bool = False,
    force: bool = False,
) -> None:
    """Store a mailed series under patches/, with the trailers from its replies."""
    from patchbed.source.mail import store
    from patchbed.source.mail.posting import from_msgid, from_path

    if bool(mail) == bool(msgid):
        raise BadInput("give either --mail PATH or --msgid ID")
    if name:
        store.check_name(name)
    with ShownProgress() as shown:
        posting = from_path(Path(mail), shown) if mail else from_msgid(msgid, shown)
    name = name or posting.name
    folder = workspace(c).patches / name

    if store.holds(posting, folder):
        outcome = f"{folder} has this series already"
    elif dry_run:
        change = store.replacement(posting, folder)
        outcome = "nothing was stored. " + (
            f"With --force, {change}" if change else f"It would go to {folder}"
        )
    else:
        if change := store.replacement(posting, folder) if force else None:
            say(change)
        store.store(posting, folder, force=force)
        outcome = f"stored in {folder}. Next: {PROGRAM} build --series {name}"
    print(_as_json(posting, name) if json else _as_text(posting), flush=True)
    say(outcome)


def _as_json(posting: "Posting", name: str) -> str:
    values = {
        "name": name,
        "version": posting.version,
        "earlier_versions": [earlier.version for earlier in posting.earlier],
        "base_commit": posting.base_commit or None,
        "message_id": posting.message_id or None,
        "cover": posting.cover and posting.cover.subject,
        "patches": [
            {"subject": patch.subject, "author": patch.author, "trailers": patch.trailers}
            for patch in posting.patches
        ],
    }
    return dumps(values, indent=2)


def _as_text(posting: "Posting") -> str:
    lines = []
    for number, patch in enumerate(posting.patches, start=1):
        lines.append(f"{number}/{len(posting.patches)} {patch.subject}")
        lines += (f"    {line}" for line in (f"From: {patch.author}", *patch.trailers))
    if posting.base_commit:
        lines.append(f"base-commit: {posting.base_commit}")
    encoding = sys.stdout.encoding
    return "\n".join(lines).encode(encoding, errors="backslashreplace").decode(encoding)
