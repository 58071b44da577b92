"""The parts of `git am` that need no repository. They ignore the user's git configuration."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.source import stable
from patchbed.source.mail.text import one_line, paragraphs
from patchbed.source.patch import FILE_HEADER, has_crlf
from patchbed.source.repo import UNCONFIGURED

ENVIRONMENT = {**UNCONFIGURED, "GIT_DIR": os.devnull}


@dataclass(frozen=True)
class MailInfo:
    headers: dict[str, str]  # Author, Email, Subject and Date. Those in the body win.
    message: str
    diff: bytes  # from the line of three dashes on


@dataclass(frozen=True)
class DiffCondition:
    damage: str = ""  # why it cannot apply to any tree, or empty
    missing_files: int = 0  # how many more files its diffstat counts than it changes

    @property
    def shortfall(self) -> str:
        return (
            f"lacks {self.missing_files} of the files that its diffstat counts: "
            "it was cut short, or edited by hand"
        )


def mailinfo(mail: bytes) -> MailInfo:
    info = _mailinfo(mail, "--quoted-cr=nowarn")
    if has_crlf(info.diff):
        info = _mailinfo(mail, "--quoted-cr=strip")
    if original := stable.mail_below_notice(info.message.encode()):
        authors = _split_mail(original)
        return MailInfo(info.headers | authors.headers, authors.message, info.diff)
    return info


def examine(diff: bytes) -> DiffCondition:
    if re.search(rb"^index \w+\.\.\w+(?: \d+)? +$", diff, re.MULTILINE):
        return DiffCondition(damage="spaces were added at the ends of its lines")
    try:
        changed = _git("apply", "--numstat", stdin=diff).splitlines()
    except process.CommandFailed as error:
        complaint = error.stderr.rpartition("\n")[2]
        return DiffCondition(damage=complaint.removeprefix("error: ").removeprefix("fatal: "))
    stated = re.search(rb"^ (\d{1,6}) files? changed", FILE_HEADER.split(diff, 1)[0], re.MULTILINE)
    return DiffCondition(missing_files=max(int(stated[1]) - len(changed), 0) if stated else 0)


def trailers(message: str) -> list[str]:
    return _interpret_trailers(message, "--parse").splitlines()


def add_trailers(message: str, new: Iterable[str]) -> str:
    options = [os.fsdecode(f"--trailer={trailer}".encode()) for trailer in new]
    if not options:
        return message
    added = _interpret_trailers(message, "--if-exists=addIfDifferent", *options)
    return added.partition("\n\n")[2].strip("\n")


def _interpret_trailers(message: str, *options: str) -> str:
    commit = f"git looks for trailers below a subject\n\n{message}\n"
    return _git("interpret-trailers", "--no-divider", *options, stdin=commit.encode())


def _mailinfo(mail: bytes, option: str) -> MailInfo:
    """If git cannot convert from the mail's charset, take text that is ASCII or UTF-8 as it is."""
    try:
        return _split_mail(mail, option)
    except process.CommandFailed:
        with contextlib.suppress(UnicodeDecodeError):
            return _split_mail(mail, option, "-n", errors="strict")
        raise


def _split_mail(mail: bytes, *options: str, errors: str = "replace") -> MailInfo:
    with tempfile.TemporaryDirectory() as folder:
        message, diff = Path(folder, "message"), Path(folder, "diff")
        arguments = "mailinfo", "-k", "--scissors", *options
        output = _git(*arguments, message, diff, stdin=mail, errors=errors)
        headers: dict[str, str] = {}
        for key, value in re.findall(r"^(\w+): (.*)", output, re.MULTILINE):
            # A subject from the body comes as one header for each of its lines.
            headers[key] = one_line(f"{headers.get(key, '')} {value}")
        text = paragraphs(message.read_bytes().decode(errors=errors))
        return MailInfo(headers, text, diff.read_bytes())


def _git(*arguments: str | Path, stdin: bytes, errors: str = "replace") -> str:
    """Run git, and decode its output as UTF-8 whatever the locale."""
    output = process.run(["git", *arguments], stdin=stdin, env=ENVIRONMENT)
    return os.fsencode(output).decode(errors=errors)
