"""Patches that were not mailed: the output of `git diff`, `diff -u`, quilt or `git show`."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import PurePath

from patchbed.errors import BadInput
from patchbed.progress import Progress
from patchbed.source import prefixes
from patchbed.source.mail import git, mailbox, message
from patchbed.source.mail.mailbox import RawMessage
from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.subject import Subject
from patchbed.source.mail.text import commit_body, one_line, paragraphs
from patchbed.source.patch import has_crlf

END_OF_DESCRIPTION = re.compile(
    rb"^(?:---[ \t]*$|diff -|Index: |Only in .*: |Binary files .* differ|--- .*\n\+\+\+ )", re.M
)
# What `diff -r` prints in place of a change that it cannot show.
OMISSION = re.compile(rb"^(?:Only in .*: .*|Binary files .* differ)$", re.MULTILINE)
COMMIT = re.compile(rb"^commit [0-9a-f]{7,64}\b.*\n(?:Merge: .*\n)?Author: ", re.MULTILINE)
AUTHOR = re.compile(r'^(?:From|Author): +"?([^<>\n]*?)"? ?<([^<>\s]+)> *$\n?', re.MULTILINE)
DATE = re.compile(r"^(?:Author)?Date: +(.*)", re.MULTILINE)


def read(files: Sequence[RawMessage], progress: Progress, *, ordered: bool) -> MailedSeries:
    """One patch for each file. `ordered` says that a quilt series file gave their order."""
    if len(files) > mailbox.MAX_PATCHES:
        folder = PurePath(files[0].origin).parent
        raise BadInput(f"{folder} is over the limit of {mailbox.MAX_PATCHES} patches")
    cover, patches = None, []
    for file in files:
        mail = message.parse(file) if file.is_mail else None
        if mail and mail.id and not ordered:
            bare = next(other for other in files if not other.is_mail)
            _parse(bare)  # If it is no diff either, that is the error to report.
            raise BadInput(
                f"{file.origin} is mail and {bare.origin} is a bare diff, so their order is "
                "unknown. Import them separately, or list them in a file named `series`."
            )
        patch = mail.patch if mail and mail.patch else _parse(file)
        if patch.diff:
            patches.append(_checked(patch, file.origin, progress))
        else:
            cover = patch
    if not patches:
        raise BadInput(f"{files[0].origin} is a cover letter, and there is no patch with it")
    return MailedSeries(1, cover, tuple(patches))


def _parse(file: RawMessage) -> PatchMessage:
    content = file.content.replace(b"\r\n", b"\n") if has_crlf(file.content) else file.content
    end = END_OF_DESCRIPTION.search(content)
    if not (end and message.DIFF.search(content)):
        raise BadInput(
            f"{file.origin} is not mail, a pull request or a unified diff. Give an mbox, .eml "
            "files, or the output of `git diff` or `diff -u`, without colour and saved as UTF-8."
        )
    if len(COMMIT.findall(content)) > 1:
        raise BadInput(
            f"{file.origin} holds several commits, and git prints those in either order. "
            "Save them with `git format-patch`, and import its directory."
        )
    description = paragraphs(content[: end.start()].decode(errors="replace"))
    patch = _from_git_show(description) if COMMIT.match(content) else _from_quilt(description)
    diff = prefixes.standardize(content[end.start() :], file.strip, origin=file.origin)
    return dataclasses.replace(
        patch,
        subject=patch.subject or _title(file.origin),
        diff=message.with_one_blank_line(diff),
    )


def _from_git_show(description: str) -> PatchMessage:
    headers, _, rest = description.partition("\n\n")
    # git indents the message by four spaces. Notes and a diffstat may follow it.
    indented = re.split(r"(?m)^(?! {4}|$)", rest, maxsplit=1)[0]
    subject, _, body = re.sub(r"(?m)^ {4}", "", indented).partition("\n\n")
    return _with_author(PatchMessage(one_line(subject), commit_body(body)), headers)


def _from_quilt(description: str) -> PatchMessage:
    """The subject is the `Subject:` line if there is one, and otherwise the first line."""
    headers, _, body = description.partition("\n\n")
    if subject := re.search(r"(?m)^Subject:(.*(?:\n[ \t].*)*)", headers):
        title = Subject.parse(subject[1]).title
        return _with_author(PatchMessage(title, commit_body(body)), headers)
    first_line, _, body = AUTHOR.sub("", description, count=1).strip().partition("\n")
    title = Subject.parse(first_line).title
    return _with_author(PatchMessage(title, commit_body(body)), description)


def _with_author(patch: PatchMessage, headers: str) -> PatchMessage:
    author, date = AUTHOR.search(headers), DATE.search(headers)
    name, address = map(one_line, author.groups()) if author else ("", "")
    return dataclasses.replace(
        patch, name=name, address=address, date=one_line(date[1]) if date else ""
    )


def _title(origin: str) -> str:
    """A subject from the file's name, without its number and its suffixes."""
    name = os.fsencode(PurePath(origin.removesuffix(".gz")).stem).decode(errors="replace")
    return one_line(re.sub(r"^\d+-(?=.)", "", name))


def _checked(patch: PatchMessage, origin: str, progress: Progress) -> PatchMessage:
    if omission := OMISSION.search(patch.diff):
        raise BadInput(
            f"{origin} leaves out a change: {one_line(omission[0].decode(errors='replace'))}\n"
            "Make it again with `git diff --binary` or `diff -urN`, or delete that line."
        )
    condition = git.examine(patch.diff)
    if condition.damage:
        raise BadInput(
            f"{origin} has a damaged diff: {condition.damage}\n"
            "It may be cut short, or an editor may have changed its lines. Save it again."
        )
    if condition.missing_files:
        progress.say(f"{origin} {condition.shortfall}")
    return patch
