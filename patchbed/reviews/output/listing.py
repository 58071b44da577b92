"""A patch's diff as rows for the page, with coverage and findings beside their lines."""

from collections import defaultdict
from dataclasses import dataclass, field

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from patchbed.reviews.output.review import CheckRow, PatchReview
from patchbed.reviews.results import Finding

Note = tuple[CheckRow, Finding]
SIGNS = {"hunk": "", "added": "+", "removed": "-", "context": " "}
QUOTED_BEFORE = 2


@dataclass(frozen=True)
class Row:
    kind: str  # hunk, added, removed or context
    text: str
    number: int | None = None
    runs: int | None = None
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Listing:
    files: dict[str, list[Row]]
    elsewhere: list[Note]  # the findings that are not on a line of the diff

    def quoted(self, finding: Finding) -> list[str]:
        """Return its line of the diff and those just before, as a reply quotes them."""
        rows = self.files.get(finding.file, [])
        for index, row in enumerate(rows):
            if row.number == finding.line:
                shown = rows[max(0, index - QUOTED_BEFORE) : index + 1]
                return [f"> {SIGNS[one.kind]}{one.text}".rstrip() for one in shown]
        return []


def of(patch: PatchReview) -> Listing:
    notes: dict[tuple[str, int | None], list[Note]] = defaultdict(list)
    for check in patch.checks:
        for finding in check.findings:
            notes[finding.file, finding.line].append((check, finding))

    files: dict[str, list[Row]] = {}
    try:
        parsed = PatchSet(f"{line}\n" for line in patch.diff.split("\n")[:-1])
    except UnidiffParseError:  # Only a patch that did not apply can be malformed.
        parsed = PatchSet("")
        files["as mailed"] = [Row("context", line) for line in patch.diff.split("\n")]
    for file in parsed:
        rows, runs = files.setdefault(file.path, []), patch.coverage.get(file.path, {})
        if not len(file):  # A rename, say, or a binary file.
            rows += [Row("hunk", line.rstrip()) for line in file.patch_info or ()]
        for hunk in file:
            rows.append(Row("hunk", f"@@ {hunk.section_header}"))
            for line in hunk:
                kind = "added" if line.is_added else "removed" if line.is_removed else "context"
                number, text = line.target_line_no, line.value.removesuffix("\n")
                beside = notes.pop((file.path, number), [])
                rows.append(Row(kind, text, number, runs.get(number or 0), beside))
    return Listing(files, [note for rest in notes.values() for note in rest])
