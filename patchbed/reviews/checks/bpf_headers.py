"""Whether bpf.h and its copy under tools/ get the same changes."""

from collections import Counter

from patchbed.reviews.bpf_header import COPY, HEADER, BpfCheck, both
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Finding, Result


class BpfHeaders(BpfCheck):
    name = "bpf headers"
    rank = 4

    def run(self, patch: Patch, context: Context) -> Result:
        """Only new differences count: in a stable tree the two often differ already."""
        before, after = both(patch.before), both(patch.after)
        if not (before[1] or after[1]):
            return Result.moot("the tree has no copy")
        new = _drift(*after) - _drift(*before)
        if not new and (after[0] == after[1] or before[0] != before[1]):
            return Result.passed("the copy under tools/ has the same changes")
        texts = {HEADER: after[0].splitlines(), COPY: after[1].splitlines()}
        # Point at the rarest of the lines: a common one may first occur outside the patch.
        places = sorted(new, key=lambda place: texts[place[0]].count(place[1]))[:1]
        findings = (
            Finding("the other bpf.h lacks this line", file, texts[file].index(line) + 1)
            for file, line in places
        )
        return Result.failed(f"{COPY} does not agree with {HEADER}", findings)


def _drift(header: str, copy: str) -> Counter[tuple[str, str]]:
    ours, theirs = Counter(header.splitlines()), Counter(copy.splitlines())
    only = {HEADER: ours - theirs, COPY: theirs - ours}
    return Counter({(file, line): n for file in only for line, n in only[file].items()})


CHECK = BpfHeaders()
