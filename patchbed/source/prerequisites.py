"""The patches that a series says it needs, in lines from `git format-patch --base` or b4."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.progress import Progress
from patchbed.source import patch
from patchbed.source.series import Series, available, select
from patchbed.workspace import Workspace

LINE = re.compile(
    rb"^prerequisite-((?:patch|message|change)-id): *<?([!-~]{1,300}?)>?\s*$", re.M | re.I
)
MESSAGE_ID = re.compile(rb"^Message-ID:\s*<([!-~]+)>", re.MULTILINE | re.IGNORECASE)
CHANGE_ID = re.compile(rb"^change-id: *([!-~]+)", re.MULTILINE)
SHOWN = 5


@dataclass(frozen=True)
class Prerequisite:
    kind: str  # patch-id, message-id or change-id
    id: str

    def __str__(self) -> str:
        return f"prerequisite-{self.kind}: {self.id}"


def declared(mails: Iterable[bytes]) -> list[Prerequisite]:
    """In the order to apply them."""
    lines = (line for mail in mails for line in LINE.findall(mail))
    return list(
        dict.fromkeys(Prerequisite(kind.decode().lower(), id.decode()) for kind, id in lines)
    )


def find(
    needed: Sequence[Prerequisite], workspace: Workspace, name: str, progress: Progress
) -> tuple[str, ...]:
    """The workspace's series that the one called `name` should stack on. Say what is missing."""
    known = available(workspace) if needed else {}
    offers = {
        other: offer
        for other, one in known.items()
        if (offer := _offer(one, set(needed)))
        and name not in (below.name for below in select(known, [other]))  # That would be a loop.
    }
    chosen: list[str] = []
    missing = list(needed)
    # Patch ids give the order, and a longer series goes before one that is only its start.
    for wanted in sorted(needed, key=lambda one: one.kind != "patch-id"):
        fitting = [other for other, offer in offers.items() if wanted in offer]
        if fitting and wanted in missing:
            chosen.append(best := max(fitting, key=lambda other: len(offers[other])))
            missing = [one for one in missing if one not in offers[best]]
            progress.say(f"{name} needs the series {best} ({wanted})")
    if _matter(missing, needed):
        progress.say(
            f"{name} needs patches that no series here has:\n{_listing(missing)}\n"
            "Unless the base has them, import them, and name them in its stacks-on."
        )
    return tuple(chosen)


def lacking(stack: Sequence[Series], base: str) -> list[Prerequisite]:
    """What the last series declares, and none of the others has."""
    *below, series = stack
    needed = _declared_by(series, base)
    offered = {one for other in below for one in _offer(other, set(needed))}
    absent = [one for one in needed if one not in offered]
    return absent if _matter(absent, needed) else []


def advice(series: Series, base: str) -> str:
    """What to say of its prerequisites, if any, when a series does not apply."""
    if not (needed := _declared_by(series, base)):
        return ""
    return (
        f"{series.name} says that it needs:\n{_listing(needed)}\n"
        f"Check that stacks-on in {series.path / 'series.toml'} names the series that have "
        "these, unless the base has them."
    )


def _declared_by(series: Series, base: str) -> list[Prerequisite]:
    return declared(
        map(patch.content, [*filter(None, [series.cover(base)]), *series.patches(base)])
    )


def _matter(absent: Sequence[Prerequisite], needed: Sequence[Prerequisite]) -> bool:
    """Where there are patch ids, the other lines only say where those patches were sent."""
    return bool(absent) and (_has_patch_id(absent) or not _has_patch_id(needed))


def _offer(series: Series, needed: set[Prerequisite]) -> set[Prerequisite]:
    """What a series provides, if one of its mails is named or all of its patches are."""
    for folder in ("", *series.bases):
        if not (patches := series.patches_in(folder)):
            continue
        ids = _patch_ids(patches)
        cover = [*filter(None, [series.cover(folder)])]
        names = {Prerequisite("message-id", series.message_id)}
        for mail in map(patch.content, cover + patches):
            headers = mail.partition(b"\n\n")[0]
            names |= {Prerequisite("message-id", id.decode()) for id in MESSAGE_ID.findall(headers)}
            for id in CHANGE_ID.findall(mail):
                names.add(Prerequisite("change-id", f"{id.decode()}:v{series.version}"))
        if names & needed or (ids and ids <= needed):
            return (names | ids) & needed
    return set()


def _patch_ids(files: Sequence[Path]) -> set[Prerequisite]:
    log = b"".join(b"commit %040d\n%s" % (0, patch.content(file)) for file in files)
    # Outside any repository, git uses SHA-1, as the kernel's does.
    output = process.run(["git", "patch-id", "--stable"], stdin=log, env={"GIT_DIR": os.devnull})
    return {Prerequisite("patch-id", line.split()[0]) for line in output.splitlines()}


def _has_patch_id(prerequisites: Iterable[Prerequisite]) -> bool:
    return any(one.kind == "patch-id" for one in prerequisites)


def _listing(prerequisites: Sequence[Prerequisite]) -> str:
    """Message ids come first, since those can be imported."""
    ordered = sorted(prerequisites, key=lambda one: one.kind != "message-id")
    more = [f"and {len(ordered) - SHOWN} more"] if len(ordered) > SHOWN else []
    return "\n".join(f"  {line}" for line in [*ordered[:SHOWN], *more])
