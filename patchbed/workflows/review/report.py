"""A review's reports. What they quote from patches and tools is escaped, and shown as text."""

import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path

from patchbed.files import printable
from patchbed.kbuild.series_base import SeriesBase
from patchbed.render import render
from patchbed.workflows.review import listing, privacy
from patchbed.workflows.review.model import BaseTree, Finding, Review, Status


def describe_base(base: SeriesBase) -> BaseTree:
    tree = base.tree
    makefile = tree.repo.read(tree.id, "Makefile")
    sublevel = re.search(r"(?m)^SUBLEVEL *= *(\d+)", makefile)
    candidate = re.search(r"(?m)^EXTRAVERSION *= *(-rc\d+)", makefile)
    version = (
        tree.base + (f".{sublevel[1]}" if sublevel else "") + (candidate[1] if candidate else "")
    )
    return BaseTree(version, tree.commit, tree.series, base.declared_commit)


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

    for name, text in (
        ("review.json", as_json(review)),
        (
            "reply.txt",
            _render("reply.txt", review, reviewer=reviewer, public=public, quoted=quoted),
        ),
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
