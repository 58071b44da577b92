"""Choosing the series or pull request to import from a mailbox."""

import dataclasses
import shlex

from patchbed.errors import BadInput
from patchbed.progress import SILENT, Progress
from patchbed.source.mail import git, grouping, replies, sender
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
    messages = threads.thread_of(named) if named else threads.messages
    requests = [message for message in messages if message.pull_request]
    requests = [message for message in requests if not message.reply] or requests
    if not requests:
        return None
    if named in requests and not named.patch:
        requests = [named]
    elif any(m.patch and m.patch.diff and not m.reply for m in messages):
        for request in requests:
            if not request.patch:
                progress.say(f"taking the patches, not the pull request {request.subject.title!r}")
        return None
    titles = {repr(request.subject.title): request for request in requests}
    if len(titles) > 1:
        raise _choose(f"{source} holds {len(titles)} separate pull requests", [*titles.items()])
    last = max(requests, key=lambda request: (request.subject.version or 1, request.sent))
    assert last.pull_request
    return parse(last.pull_request, last.subject.version or 1)


def series(
    source: str, threads: Threads, named: Message | None, progress: Progress
) -> MailedSeries:
    """The newest complete revision of the one series in the mailbox, or of the named one."""
    part = named
    if named and (named.reply or not named.patch):
        part = threads.patch_answered_by(named)
    all_series = grouping.by_series(threads)
    if not all_series:
        count = len(threads.messages)
        raise BadInput(f"{source} holds no patch, in {count} message{'' if count == 1 else 's'}")
    if named:
        wanted = {part} if part else {*threads.thread_of(named)}
        all_series = [s for s in all_series if any(wanted & r.messages.keys() for r in s)]
        if not all_series:
            raise BadInput(f"{source} holds no patch in the thread of {named.id}")
    if len(all_series) > 1:
        choices = [(str(revisions[-1]), revisions[-1].first) for revisions in all_series]
        raise _choose(f"{source} holds {len(all_series)} separate series", choices)
    return newest(source, all_series[0], threads, part, progress)


def newest(
    source: str,
    revisions: list[Revision],
    threads: Threads,
    named: Message | None,
    progress: Progress,
) -> MailedSeries:
    """Return the newest complete one of a series' revisions, with the trailers of its replies."""
    if all(r.missing for r in revisions):
        is_one_file = not revisions[0].mailed and sum(len(r.messages) for r in revisions) == 1
        advice = ["To take this patch alone, remove its number from its subject."] * is_one_file
        raise BadInput("\n".join([*map(str, reversed(revisions)), *advice]))

    chosen = _last_complete(revisions, named)
    _check(source, chosen, revisions, progress)
    later = revisions[revisions.index(chosen) + 1 :]
    for newer in later:
        progress.say(f"skipping a later revision: {newer}")
    before = [r for r in revisions[: revisions.index(chosen)] if not r.missing]
    for other in before:
        if other.mailed and other.sent > chosen.sent:
            progress.say(f"skipping {other}: its version is lower, though it was sent later")
    is_newest = len(revisions) > 1 and all(r.missing for r in later)
    why = f", the newest complete one of {len(revisions)} revisions" if is_newest else ""
    progress.say(f"taking {chosen}{why}")
    for number, alone in sorted(chosen.amendments.items()):
        how = "replaces" if number in chosen.history[0].patches else "is added as"
        progress.say(f"{alone.subject.line!r} was sent alone, and {how} {number}/{chosen.total}")
    older = {r.version: r for r in before if r.version != chosen.version}
    earlier = tuple(replies.with_trailers(r, revisions, threads, SILENT) for r in older.values())
    taken = replies.with_trailers(chosen, revisions, threads, progress)
    return dataclasses.replace(taken, earlier=earlier)


def _last_complete(revisions: list[Revision], named: Message | None) -> Revision:
    """The last complete one, unless it is a patch that may not stand for all of a longer series."""
    last = next(r for r in reversed(revisions) if not r.missing)
    longer = next((r for r in reversed(revisions[: revisions.index(last)]) if not r.lone), last)
    squashed = 0 in longer.patches and longer.title.lower() == last.title.lower()
    if not (last.lone and last.mailed) or longer.total == 1 or squashed:
        return last
    if not named:
        raise _choose(
            f"a single patch follows a series of {longer.total}, and may replace one or all",
            [(str(one), one.first) for one in (longer, last)],
        )
    if any(r.lone and named in r.messages for r in revisions):
        return last
    if longer.missing:
        raise BadInput(str(longer))
    return longer


def _choose(problem: str, choices: list[tuple[str, Message]]) -> BadInput:
    """List each choice, with the flag that picks it."""
    lines = [
        f"  {name}: --msgid={shlex.quote(message.id)}" if message.id else f"  {name}"
        for name, message in choices[:20]
    ]
    advice = "Save the messages of one of them alone."
    if any(message.id for _, message in choices):
        advice = "Choose one: run the command again with its --msgid."
    return BadInput("\n".join([f"{problem}:", *lines, advice]))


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
        if sender.VIA_LIST.fullmatch((patch := chosen.patches[number]).name):
            progress.say(
                f"{number}/{chosen.total} is by {patch.author}, which looks like a list. "
                "The mail does not name the real author: correct its From line."
            )
