"""Whether every BPF helper keeps its number."""

import re
from collections.abc import Iterator

from patchbed.reviews.bpf_header import HEADER, BpfCheck, both
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding, Result, counted


class BpfNumbers(BpfCheck):
    name = "bpf numbers"
    rank = 4

    def run(self, patch: Patch, context: Context) -> Result:
        old = {name: number for name, number, _ in _helpers(both(patch.before)[0])}
        new = {name: (number, line) for name, number, line in _helpers(patch.read(HEADER))}
        if not old:
            return Result.moot("the header had no helpers")
        findings = [Finding(f"bpf_{name} is gone", HEADER) for name in old if name not in new]
        owners = {number: name for name, number in old.items()}
        for name, (number, line) in new.items():
            if old.get(name, number) != number:
                text = f"bpf_{name} changes its number from {old[name]} to {number}"
                findings.append(Finding(text, HEADER, line))
            elif owners.setdefault(number, name) != name:
                text = f"bpf_{name} takes bpf_{owners[number]}'s number"
                findings.append(Finding(text, HEADER, line))
        if findings:
            reason = f"{counted(len(findings), 'change')} to the helpers' numbers"
            return Result.failed(reason, findings[:10])
        return Result.passed(f"all {len(old)} helpers keep their numbers")


def _helpers(header: str) -> Iterator[tuple[str, int, int]]:
    """Yield each helper's name, number and line. Before Linux 6.2, its number is its place."""
    lines = enumerate(header.split("\n"), start=1)
    found = [(n, m) for n, text in lines if (m := re.match(r"\s*FN\((\w+)(?:, *(\d+))?", text))]
    for place, (line, match) in enumerate(found):
        yield match[1], int(match[2] or place), line


CHECK = BpfNumbers()
