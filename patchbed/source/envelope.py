"""Who sent a patch, and to whom. A series keeps that in one file beside its patches."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from email import policy
from pathlib import Path
from typing import NamedTuple

from patchbed import state
from patchbed.errors import BadInput
from patchbed.files import read_text

FILE = "recipients.json"
SIGN_OFF = re.compile(r"^Signed-off-by: *(.{1,200}?) *<([^<>\s]+)>", re.MULTILINE | re.IGNORECASE)


class Person(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


@dataclass(frozen=True)
class Envelope:
    sender: Person
    recipients: tuple[Person, ...]


def decoded(header: str) -> str:
    """Return the text of a header, which may have encoded words."""
    return str(policy.default.header_factory("Comments", header))


def save(folder: Path, by_subject: Mapping[str, Envelope]) -> None:
    """Headers would not do: `git send-email` would send the user's own version to those people."""
    if sent := {subject: one for subject, one in by_subject.items() if one.recipients}:
        state.save(folder / FILE, sent)


def load(folder: Path) -> dict[str, Envelope]:
    """Return the envelope of each mail of a series, by its subject."""
    if not (file := folder / FILE).exists():
        return {}
    if (found := state.loads(read_text(file), dict[str, Envelope])) is None:
        raise BadInput(f"{file} is damaged. Delete it, or import the series again.")
    return found
