"""The checks of a patch to BPF's UAPI header: its copy, its documentation and its numbers."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from patchbed import sandbox
from patchbed.errors import HostError
from patchbed.kbuild.bpf import declare_helpers
from patchbed.process import CommandFailed
from patchbed.source.tree import Tree
from patchbed.trust import Trust
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import Step

HEADER = "include/uapi/linux/bpf.h"
COPY = f"tools/{HEADER}"
DOCUMENTER = "scripts/bpf_doc.py"
HEADERS, DOCUMENTATION, NUMBERS = "bpf headers", "bpf docs", "bpf numbers"


def check(step: Step, *, base: Tree) -> list[Check]:
    """A check is left out if the tree lacks what it needs: the copy, the script or the helpers."""
    before, after = _headers(step.before), _headers(step.after)
    if before == after:
        return []
    checks = (
        _agree(before, after) if before[1] or after[1] else None,
        _documented(step, base),
        _numbered(before[0], after[0]),
    )
    return list(filter(None, checks))


def _headers(tree: Tree) -> tuple[str, str]:
    return tree.repo.read(tree.id, HEADER), tree.repo.read(tree.id, COPY)


def _agree(before: tuple[str, str], after: tuple[str, str]) -> Check:
    """Only new differences count: in a stable tree the header and its copy often differ already."""

    def drift(header: str, copy: str) -> Counter[tuple[str, str]]:
        ours, theirs = Counter(header.splitlines()), Counter(copy.splitlines())
        only = {HEADER: ours - theirs, COPY: theirs - ours}
        return Counter({(file, line): n for file in only for line, n in only[file].items()})

    new = drift(*after) - drift(*before)
    if not new and (after[0] == after[1] or before[0] != before[1]):
        return Check(HEADERS, Status.PASSED, "the copy under tools/ has the same changes")
    texts = {HEADER: after[0].splitlines(), COPY: after[1].splitlines()}
    # Point at the rarest of the lines: a common one may first occur outside the patch.
    places = sorted(new, key=lambda place: texts[place[0]].count(place[1]))[:1]
    findings = tuple(
        Finding("the other bpf.h lacks this line", file, texts[file].index(line) + 1)
        for file, line in places
    )
    reason = f"{COPY} does not agree with {HEADER}"
    return Check(HEADERS, Status.FAILED, reason, findings, Culprit.SERIES)


def _documented(step: Step, base: Tree) -> Check | None:
    """The base's script has a say too, so that a series cannot pass by changing or deleting it."""
    read, trust = base.repo.read, step.after.trust
    original, header = read(base.id, DOCUMENTER), read(step.after.id, HEADER)
    if not (script := read(step.after.id, DOCUMENTER) or original):
        return None

    def result(status: Status, reason: str, error: str, at_fault: Culprit) -> Check:
        return Check(DOCUMENTATION, status, reason, (Finding(error, HEADER),), at_fault)

    try:
        if error := _complaint(script, header, trust):
            # This raises if it is Python that is broken.
            sandbox.run_script(["python3", "-c", "import argparse"], cwd=Path("/usr"), trust=trust)
            if original and error == _complaint(original, read(base.id, HEADER), trust):
                reason = "bpf_doc.py refuses the base's header too"
                return result(Status.NOT_RUN, reason, error, Culprit.BASE)
            return result(Status.FAILED, "bpf_doc.py refuses the header", error, Culprit.SERIES)
        if original not in ("", script) and (error := _complaint(original, header, trust)):
            reason = "the series changes bpf_doc.py, and the base's version refuses the header"
            return result(Status.NOT_RUN, reason, error, Culprit.SERIES)
    except HostError as failure:
        return result(Status.NOT_RUN, "bpf_doc.py could not be run", str(failure), Culprit.HOST)
    return Check(DOCUMENTATION, Status.PASSED, "bpf_doc.py accepts the header")


def _complaint(script: str, header: str, trust: Trust) -> str | None:
    """Why a bpf_doc.py refuses a header, if it does."""
    with tempfile.TemporaryDirectory() as name:
        for file, text in ("bpf_doc.py", script), ("bpf.h", header):
            Path(name, file).write_text(text, errors="surrogateescape")
        try:
            declare_helpers(Path(name), trust)
        except CommandFailed as error:
            return error.stderr.rpartition("\n")[2] or f"it ended with status {error.returncode}"
    return None


def _numbered(before: str, after: str) -> Check | None:
    old = {name: number for name, number, _ in _helpers(before)}
    new = {name: (number, line) for name, number, line in _helpers(after)}
    if not old:
        return None
    findings = [Finding(f"bpf_{name} is gone", HEADER) for name in old if name not in new]
    owners = {number: name for name, number in old.items()}
    for name, (number, line) in new.items():
        if old.get(name, number) != number:
            findings.append(
                Finding(f"bpf_{name} changes its number from {old[name]} to {number}", HEADER, line)
            )
        elif owners.setdefault(number, name) != name:
            findings.append(
                Finding(f"bpf_{name} takes bpf_{owners[number]}'s number", HEADER, line)
            )
    if findings:
        reason = f"{counted(len(findings), 'change')} to the helpers' numbers"
        return Check(NUMBERS, Status.FAILED, reason, tuple(findings[:10]), Culprit.SERIES)
    return Check(NUMBERS, Status.PASSED, f"all {len(old)} helpers keep their numbers")


def _helpers(header: str) -> Iterator[tuple[str, int, int]]:
    """Each helper's name, number and line. Before Linux 6.2, its number is its place."""
    lines = enumerate(header.split("\n"), start=1)
    found = [(n, m) for n, text in lines if (m := re.match(r"\s*FN\((\w+)(?:, *(\d+))?", text))]
    for place, (line, match) in enumerate(found):
        yield match[1], int(match[2] or place), line
