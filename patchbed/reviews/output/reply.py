"""reply.txt: a mail that `git send-email` takes. It has nothing of the reviewer's machine."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from email.charset import QP, Charset
from email.header import Header
from email.utils import formataddr

from patchbed.files import printable
from patchbed.reviews.output import listing, story
from patchbed.reviews.output.privacy import Filter
from patchbed.reviews.output.review import Review
from patchbed.reviews.output.story import Entry
from patchbed.reviews.patches import Posting, Submission
from patchbed.reviews.people import author_of
from patchbed.reviews.results import Culprit, Finding, Status, counted
from patchbed.source.envelope import Person, decoded

UTF_8 = Charset("utf-8")
UTF_8.header_encoding = QP  # b4 turns that off for the whole process.
WIDTH = 72
MOST_FINDINGS, MOST_LINES = 8, 60  # of one entry, and of one finding
ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", re.ASCII)
TRAILER = re.compile(r"(?im)^(?=[ \t]*(?:[\w-]+-by|cc|fixes|link|closes):)")
# The answers have these already.
ANSWERED = "coverage", "read"
SPEAKERS = dict.fromkeys(story.BUILDS, "The build") | {"Kconfig": "Kconfig", "W=1": "make W=1"}


def write(review: Review, submission: Submission | None, reviewer: Person, public: Filter) -> str:
    entries = [one for one in story.entries(review) if _is_for_author(one)]
    headers, author = [f"Subject: Re: {_encoded(review.subject)}"], None
    if submission:
        number = _answered(review, entries, submission)
        headers, author = list(_headers(submission, number)), _addressee(submission, number)
    sender = [f"From: {address}" for address in _addresses([reviewer])]
    plain = "MIME-Version: 1.0", "Content-Type: text/plain; charset=UTF-8"
    head = "\n".join([*sender, *headers, *plain, "Content-Transfer-Encoding: 8bit"])
    return "\n\n".join([head, *_paragraphs(review, entries, author, reviewer, public)]) + "\n"


def _is_for_author(entry: Entry) -> bool:
    row = entry.row
    is_answered = row.name in ANSWERED and row.status is not Status.FAILED
    return not (row.is_local or row.at_fault is Culprit.HOST or is_answered)


def _answered(review: Review, entries: Sequence[Entry], submission: Submission) -> int:
    """Return the number of the patch to answer, or 0 for the cover letter."""
    if at_fault := [e.patch.number for e in entries if e.patch and e.row.status is Status.FAILED]:
        return at_fault[0]
    if submission.is_part:  # A tag under the cover letter would go to the other patches too.
        return submission.patches[-1].number
    labels = {label for entry in entries for label in entry.labels}
    if len(labels) == 1 and entries[0].patch and not review.tested:
        return entries[0].patch.number
    return 0 if submission.cover else 1


def _posting(submission: Submission, number: int) -> Posting:
    return submission.patches[number - 1].posting if number else submission.cover or Posting()


def _addressee(submission: Submission, number: int) -> Person:
    envelope = _posting(submission, number).envelope
    return envelope.sender if envelope else author_of(submission.patches[max(number, 1) - 1])


def _headers(submission: Submission, number: int) -> Iterator[str]:
    posting, to = _posting(submission, number), _addressee(submission, number)
    patch = submission.patches[max(number, 1) - 1]
    others = [author_of(patch), *(posting.envelope.recipients if posting.envelope else ())]
    others = [one for one in others if one.address.lower() != to.address.lower()]
    for name, people in (("To", [to]), ("Cc", others)):
        if addresses := _addresses(people):
            yield f"{name}: " + ",\n ".join(addresses)
    yield f"Subject: Re: {_encoded(posting.subject or f'[PATCH] {patch.subject}')}"
    if posting.message_id:
        thread = dict.fromkeys([submission.series.message_id, posting.message_id])
        yield f"In-Reply-To: <{posting.message_id}>"
        yield "References: " + "\n ".join(f"<{id}>" for id in thread if re.fullmatch(r"[!-~]+", id))


def _addresses(people: Iterable[Person]) -> list[str]:
    valid = (one for one in people if ADDRESS.fullmatch(one.address))
    by_address = {one.address.lower(): one for one in valid if not one.address.endswith("@invalid")}
    return [formataddr((" ".join(name.split()), at), UTF_8) for name, at in by_address.values()]


def _encoded(subject: str) -> str:
    text = " ".join(printable(decoded(subject)).split())
    return text if text.isascii() else Header(text, UTF_8).encode()


def _paragraphs(
    review: Review, entries: Sequence[Entry], author: Person | None, me: Person, public: Filter
) -> Iterator[str]:
    name = author.name.strip('"') if author and _addresses([author]) else ""
    yield f"Hi {name}," if name and "@" not in name else "Hi,"
    yield _filled(_opening(review, entries))
    answers = {
        answer.question: answer.text
        for answer in story.answers(review)
        if answer.status is not Status.MOOT
        if (answer.question, answer.status) != ("Not checked", Status.PASSED)
    }
    if others := story.also_passed(review):
        answers["Also passed"] = story.listed(others)
    yield "\n".join(_filled(text, lead=f"  {label + ':':13}") for label, text in answers.items())
    if review.cut_short:
        yield _filled(f"Not every check has finished, since {review.cut_short}.")
    for index, entry in enumerate(entries):
        if entry.row.is_style and index and not entries[index - 1].row.is_style:
            yield "The rest is about style."
        yield from _entry(review, entry, public)
    if review.tested:
        yield f"Tested-by: {me}"
    yield f"Thanks,\n{me.name}"


def _opening(review: Review, entries: Sequence[Entry]) -> str:
    what = "the patch" if len(review.patches) == 1 and not review.left_out else "the series"
    part = f"patches {story.listed(p.label for p in review.patches)}" if review.left_out else "it"
    faults = sum(one.row.status is Status.FAILED and not one.row.is_style for one in entries)
    if faults:
        outcome = f", which found {'a problem' if faults == 1 else counted(faults, 'problem')}"
    elif entries:
        outcome = ", and have a few remarks" if entries[1:] else ", and have one remark"
    else:
        outcome = ", which found nothing" if review.ok else ", but could not check all of it"
    return (
        f"Thanks for {what}. I ran {part} through patchbed, a test bed for kernel patches{outcome}."
    )


def _entry(review: Review, entry: Entry, public: Filter) -> Iterator[str]:
    row, patch = entry.row, entry.patch
    yield _filled(public(_heading(review, entry)))
    diff, last = listing.of(patch) if patch else None, list[str]()
    for finding in row.findings[:MOST_FINDINGS]:
        is_rejected = row.name == "applies" and row.status is not Status.WARNED
        if diff and (quote := diff.quoted(finding, whole_hunk=is_rejected)) not in ([], last):
            yield "\n".join(last := quote)
        yield _verbatim(public(_excerpt(finding)))
    if more := row.findings[MOST_FINDINGS:]:
        yield f"There {'is' if len(more) == 1 else 'are'} {len(more)} more of this kind."
    if entry.caveat:
        yield _filled(entry.caveat)
    if row.command:
        state = (
            "with the patches up to this one" if len(review.patches) > 1 and patch else "with it"
        )
        compiler = f"The compiler is {public(row.compiler)}. " if row.compiler else ""
        yield _filled(f"{compiler}To see this, in a tree {state} applied:")
        yield textwrap.indent(public(row.command), "    ")


def _heading(review: Review, entry: Entry) -> str:
    row, reason = entry.row, entry.row.reason
    if row.status is Status.NOT_RUN:
        sentence = f"I could not finish the check {story.listed(entry.names)}: {reason}"
    elif row.name in story.TESTS and row.status is Status.FAILED:
        sentence = f"there is a failure in {story.TESTS[row.name]} ({reason})"
    elif reason[:1].isdigit():
        sentence = f"{SPEAKERS.get(row.name, row.name).replace('The ', 'the ')} gives {reason}"
    else:
        has_subject = reason.partition(" ")[0] in ("it", "the", "a", row.name)
        sentence = reason if has_subject else f"{row.name} says: {reason}"
    sentence += ":" if row.findings else "."
    if entry.patch and (len(review.patches) > 1 or review.left_out):
        which = f'{entry.where} ("{entry.patch.subject}")' if not entry.labels[1:] else entry.where
        return f"As for {which}, {sentence}"
    return (
        sentence if sentence.startswith((row.name, "make ")) else sentence[0].upper() + sentence[1:]
    )


def _excerpt(finding: Finding) -> str:
    lines = finding.in_full.split("\n")
    return "\n".join([*lines[:MOST_LINES], *(["[...]"] if lines[MOST_LINES:] else [])])


def _verbatim(text: str) -> str:
    """A tool may print what a stranger wants, and b4 would take a line that looks like a tag."""
    return textwrap.indent(TRAILER.sub("| ", text), "    ")


def _filled(text: str, *, lead: str = "") -> str:
    breaks = {"break_long_words": False, "break_on_hyphens": False}
    wrapper = textwrap.TextWrapper(WIDTH, lead, " " * len(lead), **breaks)  # type: ignore[arg-type]
    return TRAILER.sub("| ", wrapper.fill(text))
