"""What a change is about, in the terms that a test in user space would have for it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from patchbed.reviews.testing.reach import Reach, Step
from patchbed.reviews.testing.touched import EMPTY_WORDS
from patchbed.suites.selftests.catalog import terms

SYSCALL = re.compile(r"\b(?:\w*SYSCALL_DEFINE|BPF_CALL_)\d\(")
ATTRIBUTE = re.compile(r"(\w+)_(?:show|store)")
LABEL = re.compile(r"\bcase ([A-Z]\w+):")
MEMBER = re.compile(r"(?:->|\.)([a-z]+_\w+)")
# A string with no space and no format is most often the name of a file.
FILE_NAME = re.compile(r'"([\w./:-]{3,})"')
STATEMENT = re.compile(r"[^;{}]+")
REGISTRATION = r"\b([a-z_]+)\((?:[^()]*,)?\s*&?{}\s*[,)]"
# What nearly all of the kernel calls says nothing of what a change is about.
PLUMBING = re.compile(
    r"(raw_)?(rcu|spin|mutex|lockdep|atomic|refcount|h?list|pr|warn|bug)(_\w+)?|k[a-z]*(alloc|free)"
    r"|(read|write)_once|(un)?likely|(is|ptr)_err|err_ptr"
)
MOST_LABELS = 4  # for a member. One that more cases use is not what any of them is about.


@dataclass
class Topic:
    """Each term has a weight, which is 1 for what the changed lines have."""

    identifiers: dict[str, float] = field(default_factory=dict)  # the kernel's own
    # What user space asks for: system calls, socket options, ioctls and the names of files.
    entries: dict[str, float] = field(default_factory=dict)
    words: dict[str, float] = field(default_factory=dict)  # the parts of both, and of the path
    registrars: list[str] = field(default_factory=list)  # that are handed a changed function


def of(reach: Reach) -> Topic:
    topic, path = Topic(), PurePosixPath(reach.file)
    for definition, lines in reach.lines.items():
        _add(topic.identifiers, definition.words, 0.3)
        _add(topic.identifiers, terms(changed := "\n".join(lines)), 1)
        _add(topic.entries, FILE_NAME.findall(changed), 1)
        _add(topic.entries, (one for line in lines for one in _labels(definition.text, line)), 1)
        for member in {*MEMBER.findall(changed)}:
            labels = {label for one in reach.offered for label in _labels(one.text, member)}
            _add(topic.entries, labels if len(labels) <= MOST_LABELS else (), 0.8)
    for step in reach.steps:
        _add(topic.identifiers, [step.definition.name], step.nearness)
        _add(topic.entries, _entries(step), step.nearness)
        if step.uses and step.nearness >= 0.5:
            topic.registrars += re.findall(REGISTRATION.format(step.uses), step.definition.text)

    for term, weight in (*topic.identifiers.items(), *topic.entries.items()):
        _add(topic.words, term.split("_"), weight)
    _add(topic.words, re.split("[_-]", path.stem), 1)
    _add(topic.words, path.parent.parts, 0.6)
    topic.words = {word: n for word, n in topic.words.items() if word not in EMPTY_WORDS}
    return topic


def _entries(step: Step) -> Iterator[str]:
    name, text = step.definition.name, step.definition.text
    if SYSCALL.match(text):
        yield name
    if attribute := ATTRIBUTE.fullmatch(name):
        yield attribute[1]
    if step.uses:
        yield from _labels(text, step.uses)
        for statement in STATEMENT.findall(text):
            if re.search(rf"\b{step.uses}\b", statement):
                yield from FILE_NAME.findall(statement)


def _labels(code: str, wanted: str) -> Iterator[str]:
    """Yield the label of each case of a switch that has some text."""
    parts = LABEL.split(code) if wanted in code and len(wanted) > 6 else []
    for label, body in zip(parts[1::2], parts[2::2], strict=True):
        if wanted in re.split(r"\n\t(?:\}|default:)", body)[0]:
            yield label


def _add(weights: dict[str, float], texts: Iterable[str], weight: float) -> None:
    for term in terms(" ".join(texts)):
        if not PLUMBING.fullmatch(term):
            weights[term] = max(weight, weights.get(term, 0))
