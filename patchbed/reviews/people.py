"""Telling whether two names and addresses are the same person's."""

import re
from collections.abc import Iterable

from patchbed.reviews.patches import Patch
from patchbed.source.envelope import Person


def author_of(patch: Patch) -> Person:
    return Person(*patch.author.removesuffix(">").rsplit(" <", 1))


def among(person: Person, people: Iterable[Person]) -> bool:
    """Compare names too, since many people have more than one address."""
    name, address = _plain(person)
    others = map(_plain, people)
    return any(address == theirs or (name and name == called) for called, theirs in others)


def _plain(person: Person) -> tuple[str, str]:
    """Mail to keeper+tag@ goes to keeper@."""
    return person.name.strip('"').casefold(), re.sub(r"\+[^@]*@", "@", person.address).casefold()
