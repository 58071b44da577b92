"""What a patch to BPF's UAPI header must keep true."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from patchbed.build.bpf import declare_helpers
from patchbed.process import CommandFailed
from patchbed.source.tree import Tree
from patchbed.workflows.review.model import Check, Finding, Status, counted
from patchbed.workflows.review.step import Step

HEADER = "include/uapi/linux/bpf.h"
COPY = f"tools/{HEADER}"
DOCUMENTER = "scripts/bpf_doc.py"
HEADERS, DOCUMENTATION, NUMBERS = "bpf headers", "bpf docs", "bpf numbers"


def check(step: Step, *, confined: bool) -> list[Check]:
    before, after = _headers(step.before), _headers(step.after)
    if before == after:
        return []
    return [
        _agree(before, after),
        _documented(step.after, confined),
        _numbered(before[0], after[0]),
    ]


def _headers(tree: Tree) -> tuple[str, str]:
    return tree.repo.read(tree.id, HEADER), tree.repo.read(tree.id, COPY)


def _agree(before: tuple[str, str], after: tuple[str, str]) -> Check:
    """In a stable tree the two have often drifted apart already. That is not this patch's doing."""

    def drift(header: str, copy: str) -> Counter[tuple[str, str]]:
        ours, theirs = Counter(header.splitlines()), Counter(copy.splitlines())
        only = {HEADER: ours - theirs, COPY: theirs - ours}
        return Counter({(file, line): n for file in only for line, n in only[file].items()})

    new = drift(*after) - drift(*before)
    if not new and (after[0] == after[1] or before[0] != before[1]):
        return Check(HEADERS, Status.PASSED, "the copy under tools/ has the same changes")
    texts = {HEADER: after[0].splitlines(), COPY: after[1].splitlines()}
    # The first line that is there just once is the surest to be one of the patch's.
    places = sorted(new, key=lambda place: texts[place[0]].count(place[1]))[:1]
    findings = tuple(
        Finding("the other bpf.h lacks this line", file, texts[file].index(line) + 1)
        for file, line in places
    )
    return Check(HEADERS, Status.FAILED, f"{COPY} does not agree with {HEADER}", findings)


def _documented(tree: Tree, confined: bool) -> Check:
    if not (script := tree.repo.read(tree.id, DOCUMENTER)):
        return Check(DOCUMENTATION, Status.NOT_RUN, f"the tree has no {DOCUMENTER}")
    with tempfile.TemporaryDirectory() as name:
        for file, text in ("bpf_doc.py", script), ("bpf.h", tree.repo.read(tree.id, HEADER)):
            Path(name, file).write_text(text, errors="surrogateescape")
        try:
            declare_helpers(Path(name), confined=confined)
        except CommandFailed as error:
            why = Finding(error.stderr.rpartition("\n")[2], HEADER)
            return Check(DOCUMENTATION, Status.FAILED, "bpf_doc.py refuses the header", (why,))
    return Check(DOCUMENTATION, Status.PASSED, "bpf_doc.py accepts the header")


def _numbered(before: str, after: str) -> Check:
    old = {name: number for name, number, _ in _helpers(before)}
    new = {name: (number, line) for name, number, line in _helpers(after)}
    if not old:
        return Check(NUMBERS, Status.NOT_RUN, f"{HEADER} has no list of helpers that we can read")
    findings = [Finding(f"bpf_{name} is gone", HEADER) for name in old if name not in new]
    owners = {number: name for name, number in old.items()}
    for name, (number, line) in new.items():
        if old.get(name, number) != number:
            findings.append(Finding(f"bpf_{name} was {old[name]}, and is {number}", HEADER, line))
        elif owners.setdefault(number, name) != name:
            findings.append(
                Finding(f"bpf_{name} takes bpf_{owners[number]}'s number", HEADER, line)
            )
    if findings:
        reason = f"{counted(len(findings), 'change')} to the helpers' numbers"
        return Check(NUMBERS, Status.FAILED, reason, tuple(findings[:10]))
    return Check(NUMBERS, Status.PASSED, f"all {len(old)} helpers keep their numbers")


def _helpers(header: str) -> Iterator[tuple[str, int, int]]:
    """Each helper's name, number and line. Before Linux 6.2, its number is its place."""
    lines = enumerate(header.split("\n"), start=1)
    found = [(n, m) for n, text in lines if (m := re.match(r"\s*FN\((\w+)(?:, *(\d+))?", text))]
    for place, (line, match) in enumerate(found):
        yield match[1], int(match[2] or place), line
