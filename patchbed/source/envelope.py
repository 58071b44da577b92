"""Who sent a patch, and to whom."""

import re
from typing import NamedTuple

SIGN_OFF = re.compile(r"^Signed-off-by: *(.{1,200}?) *<([^<>\s]+)>", re.MULTILINE | re.IGNORECASE)


class Person(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


class Envelope(NamedTuple):
    sender: Person
    recipients: tuple[Person, ...]
