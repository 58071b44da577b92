"""A review's reports. They quote strangers, whose words must stay mere text."""

import dataclasses
import json
from pathlib import Path

from patchbed.files import printable
from patchbed.render import render
from patchbed.workflows.review import listing
from patchbed.workflows.review.model import Review, Status


def write(review: Review, folder: Path, *, reviewer: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    listings = [listing.of(patch) for patch in review.patches]
    for name, text in (
        ("review.json", as_json(review)),
        ("reply.txt", _render("reply.txt", review, reviewer=reviewer)),
        ("index.html", _render("index.html", review, listings=listings)),
    ):
        (folder / name).write_text(text, encoding="utf-8")


def as_json(review: Review) -> str:
    return json.dumps({"verdict": review.verdict, **dataclasses.asdict(review)}, indent=2) + "\n"


def summary(review: Review) -> str:
    return _render("summary.txt", review)


def _render(name: str, review: Review, **values: object) -> str:
    fullest_first = sorted(review.patches, key=lambda patch: -len(patch.checks))
    columns = list(dict.fromkeys(check.name for patch in fullest_first for check in patch.checks))
    counts = ", ".join(f"{review.count(s)} {s}" for s in Status if review.count(s))
    values |= {"review": review, "columns": columns, "counts": counts}
    return printable(render(f"review/{name}.j2", **values))
