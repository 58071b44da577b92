"""The task that turns mail into a series."""

import dataclasses
import sys
from json import dumps
from typing import TYPE_CHECKING

from invoke.context import Context

from patchbed import json_output
from patchbed.tasks.base import task, workspace
from patchbed.tasks.output import ShownProgress, say
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.source.mail.series import MailedSeries


@task(
    mail="an mbox, a maildir, an .eml file, a pull request, a diff, or a directory of patches",
    msgid="a message id or a lore URL, whose thread is fetched. With --mail: the series to take",
    name="the series' directory under patches/ (default: from its subject)",
    dry_run="show the series, and store nothing",
    json="print one JSON object",
    force="replace a series of that name, which is kept in a directory inside the new one",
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
    """Store a mailed series, a pull request or a diff under patches/."""
    from patchbed.source import prerequisites
    from patchbed.source.mail import reader, store
    from patchbed.source.series import load

    if name:
        store.check_name(name)
    with ShownProgress() as progress:
        series = reader.read(progress, mail=mail, msgid=msgid)
        folder = workspace(c).patches / (name or series.name)
        below = prerequisites.find(series.prerequisites, workspace(c), folder.name, progress)
        series = dataclasses.replace(series, stacks_on=below)
        outcome = store.import_series(series, folder, progress, force=force, dry_run=dry_run)

    print(_as_json(series, folder.name) if json else _as_text(series), flush=True)
    match outcome:
        case store.Outcome.STORED:
            say(f"stored in {folder}. Next: {PROGRAM} build --series {folder.name}")
        case store.Outcome.ALREADY_STORED:
            say(f"{folder} has this series already")
            if lacking := [one for one in below if one not in load(folder).stacks_on]:
                say(f"add {dumps(lacking)} to stacks-on in {folder / 'series.toml'}")
        case store.Outcome.WOULD_STORE:
            say(f"nothing was stored. It would go to {folder}")
        case store.Outcome.WOULD_REPLACE:
            say(f"nothing was stored. With --force, {store.replacement(series, folder)}")


def _as_json(series: "MailedSeries", name: str) -> str:
    values = {
        "name": name,
        "version": series.version,
        "earlier_versions": [earlier.version for earlier in series.earlier],
        "base_commit": series.base_commit or None,
        "message_id": series.message_id or None,
        "prerequisites": [str(one) for one in series.prerequisites],
        "stacks_on": series.stacks_on,
        "cover": series.cover and series.cover.subject,
        "patches": [
            {"subject": patch.subject, "author": patch.author, "trailers": patch.trailers}
            for patch in series.patches
        ],
    }
    return dumps(json_output.head(None, None) | values, indent=2)


def _as_text(series: "MailedSeries") -> str:
    lines = []
    for number, patch in enumerate(series.patches, start=1):
        lines.append(f"{number}/{len(series.patches)} {patch.subject}")
        author = [f"From: {patch.author}"] if patch.author else []
        lines += (f"    {line}" for line in (*author, *patch.trailers))
    if series.base_commit:
        lines.append(f"base-commit: {series.base_commit}")
    encoding = sys.stdout.encoding
    return "\n".join(lines).encode(encoding, errors="backslashreplace").decode(encoding)
