"""index.html: one file that has all that its reader needs, and can be forwarded as it is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed.render import render
from patchbed.reviews.output import listing, story
from patchbed.reviews.output.privacy import Filter
from patchbed.reviews.output.review import Review
from patchbed.reviews.output.story import Entry
from patchbed.reviews.results import Finding, Status

MOST_BYTES = 512 << 10  # of one log or config. Of a longer one, the page has the end.


@dataclass(frozen=True)
class Note:
    """A finding, and the address of the line, file or patch that it is about."""

    finding: Finding
    entry: Entry
    anchor: str
    place: str


def write(review: Review, reply: str, results: Path, public: Filter) -> str:
    entries = story.entries(review)
    listings = {patch.number: listing.of(patch) for patch in review.patches}
    notes = [list(_notes(n, entry, listings)) for n, entry in enumerate(entries, start=1)]
    beside = defaultdict(list)
    for note in (note for own in notes for note in own):
        beside[note.place].append(note)
    names = dict.fromkeys(name for e in entries for name in (e.row.log, e.row.config) if name)
    names |= dict.fromkeys(filter(None, [review.boot_log, review.config]))
    return render(
        "review/index.html.j2",
        review=review,
        answers=story.answers(review),
        entries=list(zip(entries, notes, strict=True)),
        passed=story.passed(review),
        listings=listings,
        beside=beside,
        rejected={note.place for own in notes for note in own if _is_rejection(note.entry)},
        files={name: _content(results / name, public) for name in names},
        reply=reply,
        public=public,
    )


def _notes(number: int, entry: Entry, listings: dict[int, listing.Listing]) -> Iterator[Note]:
    diff = listings[entry.patch.number] if entry.patch else listing.Listing([])
    for index, finding in enumerate(entry.row.findings, start=1):
        place = next((file.anchor for file in diff.files if file.path == finding.file), "")
        if found := diff.place(finding):
            place = found[2].anchor
        yield Note(finding, entry, f"finding-{number}-{index}", place)


def _is_rejection(entry: Entry) -> bool:
    return entry.row.name == "applies" and entry.row.status is not Status.WARNED


def _content(file: Path, public: Filter) -> str:
    content = file.read_bytes() if file.is_file() else b""
    cut = "[...]\n" if len(content) > MOST_BYTES else ""
    text = cut + content[-MOST_BYTES:].decode(errors="replace").replace("\r", "")
    return public.of_config(text) if file.suffix == ".config" else public(text)
