"""Choosing the series or pull request to import from a mailbox, and collecting its trailers."""

import dataclasses
from collections import defaultdict

from patchbed.errors import BadInput
from patchbed.progress import SILENT, Progress
from patchbed.source.mail import git, revision
from patchbed.source.mail.message import Message
from patchbed.source.mail.pull_request import PullRequest, parse
from patchbed.source.mail.revision import Revision
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.thread import Threads


def pull_request(
    source: str, threads: Threads, named: Message | None, progress: Progress
) -> PullRequest | None:
    """The pull request to fetch, if any. `named` is the message that --msgid gave.

    Patches in the mailbox win over a request, unless they are only suggestions in replies.
    """
    requests = [message for message in threads.messages if message.pull_request]
    requests = [message for message in requests if not message.reply] or requests
    if not requests:
        return None
    if named in requests and not named.patch:
        requests = [named]
    elif any(m.patch and m.patch.diff and not m.reply for m in threads.messages):
        for request in requests:
            if not request.patch:
                progress.say(f"taking the patches, not the pull request {request.subject.title!r}")
        return None
    titles = list(dict.fromkeys(request.subject.title for request in requests))
    if len(titles) > 1:
        raise _several(source, "pull requests", list(map(repr, titles)))
    newest = max(requests, key=lambda request: (request.subject.version or 1, request.sent))
    assert newest.pull_request
    return parse(newest.pull_request, newest.subject.version or 1)


def series(
    source: str, threads: Threads, named: Message | None, progress: Progress
) -> MailedSeries:
    """The newest complete revision of the one series in the mailbox, or of the named one."""
    all_series = revision.by_series(threads)
    if named:
        part = named if named.patch and not named.reply else threads.patch_answered_by(named)
        all_series = [s for s in all_series if any(part in r.messages for r in s)] or all_series
    if not all_series:
        count = len(threads.messages)
        raise BadInput(f"{source} holds no patch, in {count} message{'' if count == 1 else 's'}")
    if len(all_series) > 1:
        raise _several(source, "series", [str(revisions[-1]) for revisions in all_series])
    [revisions] = all_series
    if not (complete := [r for r in revisions if not r.missing]):
        raise BadInput("\n".join(map(str, reversed(revisions))))

    chosen = complete[-1]
    _check(source, chosen, revisions, progress)
    for newer in revisions[revisions.index(chosen) + 1 :]:
        progress.say(f"skipping a later revision: {newer}")
    for other in complete:
        if other.mailed and other.sent > chosen.sent:
            progress.say(f"skipping {other}: its version is lower, though it was sent later")
    why = f", the newest complete one of {len(revisions)} revisions" if len(revisions) > 1 else ""
    progress.say(f"taking {chosen}{why}")
    older = {r.version: r for r in complete if r.version != chosen.version}
    earlier = tuple(_with_trailers(r, revisions, threads, SILENT) for r in older.values())
    newest = _with_trailers(chosen, revisions, threads, progress)
    return dataclasses.replace(newest, earlier=earlier)


def _several(source: str, kind: str, names: list[str]) -> BadInput:
    listing = "".join(f"  {name}\n" for name in names[:20])
    return BadInput(
        f"{source} holds {len(names)} separate {kind}:\n{listing}"
        "Save the messages of one of them alone, or name it with --msgid."
    )


def _check(source: str, chosen: Revision, revisions: list[Revision], progress: Progress) -> None:
    if not chosen.mailed and sum(r.version == chosen.version for r in revisions) > 1:
        raise BadInput(
            f"{source} holds {chosen} more than once, with differences, "
            "and nothing tells which patches belong together. Remove the stale ones."
        )
    diffs = {n: git.examine(patch.diff) for n, patch in sorted(chosen.patches.items()) if n}
    for number, diff in diffs.items():
        if diff.damage:
            raise BadInput(
                f"{number}/{chosen.total} of {chosen} has a damaged diff: {diff.damage}\n"
                "It may be cut short, or a mail program may have changed its lines."
            )
    for number, diff in diffs.items():
        if diff.missing_files:
            progress.say(f"{number}/{chosen.total} {diff.shortfall}")


def _with_trailers(
    chosen: Revision, revisions: list[Revision], threads: Threads, progress: Progress
) -> MailedSeries:
    """Add the trailers from replies. Those to the cover letter are for every patch."""
    numbers = {
        part: part.subject.number
        for other in revisions
        if other.version == chosen.version
        for part in other.messages
        if other is chosen or chosen.holds(part)
    }
    given: dict[int, list[str]] = defaultdict(list)
    for reply in threads.messages:
        if not (reply.trailers or reply.foreign_trailers):
            continue
        if (answered := threads.patch_answered_by(reply)) in numbers:
            given[numbers[answered]] += reply.trailers
            for trailer in reply.foreign_trailers:
                progress.say(
                    f"leaving out {trailer!r}: it was sent by someone else, {reply.sender}"
                )
    patches = tuple(
        dataclasses.replace(patch, body=git.add_trailers(patch.body, given[n] + given[0]))
        for n, patch in sorted(chosen.patches.items())
        if n
    )
    return MailedSeries(chosen.version, chosen.patches.get(0), patches)
