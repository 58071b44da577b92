"""A review's reports. What they quote from patches and tools is escaped, and shown as text."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

from patchbed.files import printable
from patchbed.json_output import FORMAT
from patchbed.render import render
from patchbed.reviews.output import ci, page, privacy, reply, story
from patchbed.reviews.output.review import Review
from patchbed.reviews.patches import Submission
from patchbed.source.envelope import Person

DATA, PAGE = "review.json", "index.html"
FILES = DATA, "reply.txt", PAGE, "junit.xml", "review.sarif"


def write(
    review: Review,
    folder: Path,
    *,
    reviewer: Person,
    submission: Submission | None = None,
    local: Iterable[Path] = (),
) -> None:
    """Neither the reply nor the page names the `local` folders, or the source of the tree."""
    folder.mkdir(parents=True, exist_ok=True)
    public = privacy.Filter([folder, *local], submission.below.source if submission else "")
    mail = printable(reply.write(review, submission, reviewer, public))
    html = printable(page.write(review, mail, folder, public))
    texts = as_json(review), mail, html, ci.junit(review), ci.sarif(review, submission)
    for name, text in zip(FILES, texts, strict=True):
        (folder / name).write_text(text, encoding="utf-8")


def as_json(review: Review) -> str:
    answers = list(map(dataclasses.asdict, story.answers(review)))
    values = {"format": FORMAT, **dataclasses.asdict(review), "answers": answers}
    return json.dumps(values, indent=2) + "\n"


def summary(review: Review) -> str:
    values = {"answers": story.answers(review), "entries": story.entries(review)}
    text = render("review/summary.txt.j2", review=review, passed=story.passed(review), **values)
    return printable(text)
