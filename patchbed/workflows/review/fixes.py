"""Whether a patch's Fixes: tags name commits of the tree that it is for."""

import re

from patchbed.source.history import History
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted

NAME = "Fixes"
TAG = re.compile(r"^Fixes:\s*(?:commit\s+)?([0-9a-f]{6,64})\b(.*(?:\n[ \t]+\S.*)*)", re.I | re.M)


def check(message: str, history: History | None) -> list[Check]:
    """There is no check without history. checkpatch judges the tag's form."""
    if not history or not (tags := TAG.findall(message)):
        return []
    problems = (_problem(commit.lower(), rest, history) for commit, rest in tags)
    if not (findings := tuple(map(Finding, filter(None, problems)))):
        return [Check(NAME, Status.PASSED, "each tag names an ancestor, by its subject")]
    if history.shallow:
        return [Check(NAME, Status.WARNED, "the clone is shallow, and may lack them", findings)]
    return [
        Check(NAME, Status.FAILED, counted(len(findings), "wrong tag"), findings, Culprit.SERIES)
    ]


def _problem(commit: str, rest: str, history: History) -> str | None:
    if (subject := history.subject(commit)) is None:
        return f"the tree has no commit {commit}"
    if not history.has_ancestor(commit):
        return f"{commit} is not an ancestor of the base"
    if " ".join(subject.split()) not in " ".join(rest.split()):
        return f'the subject of {commit} is "{subject}"'
    return None
