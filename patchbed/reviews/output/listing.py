"""A patch's diff as rows, with its coverage, and the place of each finding in it."""

from dataclasses import dataclass, field

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from patchbed.reviews.output.review import PatchReview
from patchbed.reviews.results import Finding

QUOTED_BEFORE = 3


@dataclass(frozen=True)
class Row:
    kind: str  # header, hunk, added, removed or context
    text: str  # with its sign, as the diff has it
    number: int | None = None  # in the file as the patch leaves it
    runs: int | None = None
    anchor: str = ""


@dataclass
class Hunk:
    lines: range = range(0)
    rows: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class File:
    path: str
    anchor: str
    hunks: list[Hunk]


@dataclass(frozen=True)
class Listing:
    files: list[File]

    def place(self, finding: Finding) -> tuple[File, Hunk, Row] | None:
        """Return where a finding is, if that is on a line of the diff."""
        for file in (file for file in self.files if file.path == finding.file):
            for hunk in (hunk for hunk in file.hunks if finding.line in hunk.lines):
                return file, hunk, next(row for row in hunk.rows if row.number == finding.line)
        return None

    def quoted(self, finding: Finding, *, whole_hunk: bool = False) -> list[str]:
        """Return its line of the diff and those just before, as a reply quotes them."""
        if not (place := self.place(finding)):
            return []
        file, hunk, row = place
        last = len(hunk.rows) if whole_hunk else hunk.rows.index(row) + 1
        first = 1 if whole_hunk else max(1, last - 1 - QUOTED_BEFORE)
        texts = [row.text for row in hunk.rows[first:last]]
        head = [f"> +++ b/{file.path}", f"> {hunk.rows[0].text}", *(["[...]"] if first > 1 else [])]
        return [*head, *(f"> {text}".rstrip() for text in texts)]


def of(patch: PatchReview) -> Listing:
    try:
        parsed = PatchSet(f"{line}\n" for line in patch.diff.split("\n")[:-1])
    except UnidiffParseError:  # Only a patch that did not apply can be malformed.
        rows = [Row("context", line) for line in patch.diff.split("\n")]
        return Listing([File("as mailed", f"p{patch.number}-f1", [Hunk(rows=rows)])])

    files = []
    for index, file in enumerate(parsed, start=1):
        anchor, runs, hunks = f"p{patch.number}-f{index}", patch.coverage.get(file.path, {}), []
        if not len(file):  # A rename, say, or a binary file.
            hunks.append(Hunk(rows=[Row("header", one.rstrip()) for one in file.patch_info or ()]))
        for hunk in file:
            rows = [Row("hunk", str(hunk).partition("\n")[0])]
            for line in hunk:
                kind = "added" if line.is_added else "removed" if line.is_removed else "context"
                number, text = line.target_line_no, str(line).removesuffix("\n")
                own = f"{anchor}-L{number}" if number else ""
                rows.append(Row(kind, text, number, runs.get(number or 0), own))
            numbers = [row.number for row in rows if row.number]
            hunks.append(Hunk(range(numbers[0], numbers[-1] + 1) if numbers else range(0), rows))
        files.append(File(file.path, anchor, hunks))
    return Listing(files)
