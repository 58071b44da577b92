"""A review's reports. What they quote from patches and tools is escaped, and shown as text."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

from patchbed.files import printable
from patchbed.json_output import FORMAT
from patchbed.render import render
from patchbed.reviews.output import listing, privacy
from patchbed.reviews.output.review import Review
from patchbed.reviews.results import Finding

PAGE = "index.html"
FILES = "review.json", "reply.txt", PAGE


def write(
    review: Review, folder: Path, *, reviewer: str, local: Iterable[Path] = (), source: str = ""
) -> None:
    """reply.txt names neither the `local` folders nor the tree's `source`, a folder or a URL."""
    folder.mkdir(parents=True, exist_ok=True)
    listings = [listing.of(patch) for patch in review.patches]
    public = privacy.Filter([folder, *local], source)

    def quoted(about: str, finding: Finding) -> list[str]:
        number = about.partition("/")[0]
        return listings[int(number) - 1].quoted(finding) if number.isdigit() else []

    reply = _render("reply.txt", review, reviewer=reviewer, public=public, quoted=quoted)
    texts = as_json(review), reply, _render(PAGE, review, listings=listings)
    for name, text in zip(FILES, texts, strict=True):
        (folder / name).write_text(text, encoding="utf-8")


def as_json(review: Review) -> str:
    return json.dumps({"format": FORMAT, **dataclasses.asdict(review)}, indent=2) + "\n"


def summary(review: Review) -> str:
    return _render("summary.txt", review)


def _render(name: str, review: Review, **values: object) -> str:
    fullest_first = sorted(review.patches, key=lambda patch: -len(patch.checks))
    columns = list(dict.fromkeys(check.name for patch in fullest_first for check in patch.checks))
    values |= {"review": review, "columns": columns, "counts": review.counts}
    return printable(render(f"review/{name}.j2", **values))
