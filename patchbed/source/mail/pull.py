"""Fetching the commits of a pull request, as a series of patches."""

import os
import shlex

from patchbed.errors import BadInput
from patchbed.progress import Progress
from patchbed.source.mail import mailbox, remote
from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.pull_request import PullRequest
from patchbed.source.mail.remote import Remote
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.text import commit_body, one_line
from patchbed.workspace import PROGRAM


def fetch(request: PullRequest, progress: Progress) -> MailedSeries:
    if request.commits > mailbox.MAX_PATCHES:
        raise _too_many_commits(request)
    progress.say(
        f"fetching {request.base[:12]}..{request.tip[:12]} from {request.url} {request.ref}"
    )
    with remote.connect(request.url) as server:
        base, *commits = _history(request, server, _full_ref(request, server))
        server.fetch_changed_files(base, commits[-1])
        patches, room = [], mailbox.MAX_BYTES
        for commit in commits:
            if diff := _diff(request, server, commit, room):
                patches.append(_patch(server, commit, diff))
                room -= len(diff)
            else:
                progress.say(f"leaving out commit {commit[:12]}, which changes no file")
    if not patches:
        raise BadInput(f"no commit of the pull request {request.cover.subject!r} changes a file")
    return MailedSeries(request.version, request.cover, tuple(patches), pull_base=base)


def _full_ref(request: PullRequest, server: Remote) -> str:
    """Check the ref before anything is downloaded. A tag and a branch may share its name."""
    if not (refs := server.refs(request.ref)):
        raise BadInput(
            f"{request.url} has no branch or tag {request.ref}. "
            "It was deleted or never pushed: ask the sender for a new pull request."
        )
    for ref, commit in refs.items():
        if commit.startswith(request.tip):
            return ref
    raise _moved(request, next(iter(refs.values())))


def _history(request: PullRequest, server: Remote, ref: str) -> list[str]:
    """The commits from the base to the tip, both included.

    The shortlog tells how deep to fetch. If it is missing or wrong, the depth is doubled.
    """
    if request.tip.startswith(request.base):
        raise BadInput(f"the pull request {request.cover.subject!r} is empty: its tip is its base")
    count = request.commits or 1
    while True:
        tip = server.fetch_commits(ref, depth=count + 1)
        if not tip.startswith(request.tip):
            raise _moved(request, tip)
        commits = []
        for line in server.git("rev-list", "--first-parent", "--parents", tip).splitlines():
            commit, *parents = line.split()
            commits.append(commit)
            if commit.startswith(request.base):
                return commits[::-1]
            if len(parents) > 1:
                raise _cannot_import(request, f"has the merge {commit[:12]}, which is not a patch")
        if len(commits) <= count:
            raise BadInput(
                f"{request.ref} does not descend from {request.base[:12]}, the base that the pull "
                "request names. Ask the sender for a new pull request."
            )
        if count == mailbox.MAX_PATCHES:
            raise _too_many_commits(request)
        count = min(2 * count, mailbox.MAX_PATCHES)


def _diff(request: PullRequest, server: Remote, commit: str, room: int) -> bytes:
    file = server.folder / "diff"
    options = "--no-commit-id", "--stat=72", "--summary", "--patch", "--binary", "--find-renames"
    server.git("diff-tree", *options, f"--output={file}", commit)
    if file.stat().st_size > room:
        raise _cannot_import(request, f"is over the limit of {mailbox.MAX_BYTES >> 20} MiB")
    return file.read_bytes()


def _patch(server: Remote, commit: str, diff: bytes) -> PatchMessage:
    output = server.git("log", "-1", "--format=%an%n%ae%n%aD%n%s%n%b", commit)
    *headers, body = os.fsencode(output).decode(errors="replace").split("\n", 4)
    name, address, date, subject = map(one_line, headers)
    return PatchMessage(subject, commit_body(body), diff, name, address, date)


def _moved(request: PullRequest, commit: str) -> BadInput:
    return BadInput(
        f"{request.ref} has moved: the pull request names {request.tip[:12]}, but {request.url} "
        f"has {commit[:12]}. Ask the sender for a new pull request."
    )


def _too_many_commits(request: PullRequest) -> BadInput:
    return _cannot_import(request, f"is over the limit of {mailbox.MAX_PATCHES} commits")


def _cannot_import(request: PullRequest, problem: str) -> BadInput:
    return BadInput(
        f"the pull request {request.cover.subject!r} {problem}.\n"
        f"To build its tip as a whole: {PROGRAM} build --sandbox "
        f"--source {shlex.quote(request.url)} --ref {request.tip}"
    )
