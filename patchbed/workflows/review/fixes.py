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
    wrong, absent = [], []
    for commit, rest in ((commit.lower(), " ".join(rest.split())) for commit, rest in tags):
        if (subject := history.subject(commit)) is None:
            absent.append(Finding(f"the tree has no commit {commit}"))
        elif " ".join(subject.split()) not in rest:
            wrong.append(Finding(f'the subject of {commit} is "{subject}"'))
        elif not history.has_ancestor(commit):
            absent.append(Finding(f"{commit} is not an ancestor of the base"))
    if not (findings := (*wrong, *absent)):
        return [Check(NAME, Status.PASSED, "each tag names an ancestor, by its subject")]
    if not (wrong or history.whole):
        return [Check(NAME, Status.WARNED, "the clone has only part of the history", findings)]
    reason = counted(len(findings), "wrong tag")
    return [Check(NAME, Status.FAILED, reason, findings, Culprit.SERIES)]
