"""The trailers that a reply gives, by b4's rules."""

import re
from email.message import EmailMessage

import b4

from patchbed.source.mail.text import one_line

# A trailer, with the next line if that may be the end of a wrapped address or title.
CANDIDATE = re.compile(
    r"^[ \t]*(?:[\w-]{1,40}-by|fixes|link|closes):.{1,300}$(?:\n.{0,100}[>)]$)?",
    re.IGNORECASE | re.MULTILINE,
)


def given(sender: str, body: str, *, has_diff: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the sender's own trailers, and those in someone else's name."""
    # b4 0.16 takes minutes over a pasted log and fails on an odd date, so it gets an excerpt.
    if not (lines := CANDIDATE.findall(body.partition("\n-- \n")[0])):
        return (), ()
    excerpt = EmailMessage()
    excerpt["From"], excerpt["Subject"], excerpt["Message-ID"] = sender, "Re: it", "<a@reply>"
    excerpt.set_content("\n".join(lines))
    own, others = b4.LoreMessage(excerpt).get_trailers()
    if has_diff:  # The sign-off is for the sender's own diff.
        own = [trailer for trailer in own if trailer.lname != "signed-off-by"]
    return (
        tuple(one_line(trailer.as_string()) for trailer in own),
        tuple(sorted(one_line(trailer.as_string()) for trailer in others)),
    )
