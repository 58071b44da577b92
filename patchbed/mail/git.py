"""The parts of `git am` that need no repository. The user's configuration has no say in them."""

import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from patchbed import process

ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
FILE_HEADER = re.compile(rb"^(?:diff --git|\+\+\+) .*", re.MULTILINE)


@dataclass(frozen=True)
class MailInfo:
    headers: dict[str, str]  # Author, Email, Subject and Date. Those in the body count first.
    message: str
    diff: bytes  # from the line of three dashes on


def mailinfo(mail: bytes) -> MailInfo:
    info = _mailinfo(mail, "--quoted-cr=nowarn")
    # A CR after the name of a file was put there by the mailer, and so was one on each line.
    if (header := FILE_HEADER.search(info.diff)) and header[0].endswith(b"\r"):
        return _mailinfo(mail, "--quoted-cr=strip")
    return info


def trailers(message: str) -> list[str]:
    return _interpret_trailers(message, "--parse").splitlines()


def add_trailers(message: str, new: Iterable[str]) -> str:
    options = [f"--trailer={trailer}" for trailer in new]
    if not options:
        return message
    added = _interpret_trailers(message, "--if-exists=addIfDifferent", *options)
    return added.partition("\n\n")[2].strip("\n")


def _interpret_trailers(message: str, *options: str) -> str:
    commit = f"git looks for trailers below a subject\n\n{message}\n"
    return _git("interpret-trailers", "--no-divider", *options, stdin=commit.encode())


def _mailinfo(mail: bytes, option: str) -> MailInfo:
    with tempfile.TemporaryDirectory() as folder:
        message, diff = Path(folder, "message"), Path(folder, "diff")
        output = _git("mailinfo", "-k", "--scissors", option, message, diff, stdin=mail)
        return MailInfo(
            dict(re.findall(r"^(\w+): (.*)", output, re.MULTILINE)),
            message.read_bytes().decode(errors="replace").replace("\r\n", "\n").strip("\n"),
            diff.read_bytes(),
        )


def _git(*arguments: str | Path, stdin: bytes) -> str:
    return process.run(["git", *arguments], stdin=stdin, env=ENVIRONMENT)
