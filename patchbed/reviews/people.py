"""Telling whether two names and addresses are the same person's."""

import re
from collections.abc import Iterable

from patchbed.reviews.patches import Patch
from patchbed.source.envelope import Person


def author_of(patch: Patch) -> Person:
    return Person(*patch.author.removesuffix(">").rsplit(" <", 1))


def among(person: Person, people: Iterable[Person]) -> bool:
    """Compare names too, since many people have more than one address."""
    address, spellings = _address(person), _spellings(person)
    return any(address == _address(one) or spellings & _spellings(one) for one in people)


def _address(person: Person) -> str:
    """Mail to keeper+tag@ goes to keeper@."""
    return re.sub(r"\+[^@]*@", "@", person.address).casefold()


def _spellings(person: Person) -> set[str]:
    """Ann Lee may also write as `Lee, Ann`, as `annlee`, or with her employer in parentheses."""
    words = re.findall(r"\w+", re.sub(r"\(.*?\)", "", person.name).casefold())
    return {"".join(words[first:] + words[:first]) for first in range(len(words))}
