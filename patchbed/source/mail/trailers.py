"""The trailers that a reply gives. b4's rules say which count, and whose they are."""

import re
from email.message import EmailMessage
from email.utils import quote

import b4

from patchbed.source.envelope import Person
from patchbed.source.mail.text import one_line

# An address, or the end of a title, may be wrapped. A remark may also have the next line to itself.
CANDIDATE = re.compile(
    r"""^[ \t]*(?:
        (?P<person>[\w-]{1,40}-by:(?:[^<\n]{1,200}\n?<[^<>\s]{1,200}>|.{1,200}?@[\w.-]{1,200}))
        (?P<remark>.{0,300}$(?:\n[ \t]*(?:\[.{1,200}\]|\(.{1,200}\)|\#[ ].{1,200})[ \t]*$)?)
        |fixes:.{1,300}(?<!\))$\n.{0,100}\)$
        |(?:fixes|link|closes):.{1,300}$
    )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
MAILTO = re.compile(r" ?<mailto:[^<>\n]{1,200}>")  # left by a mail program that converts HTML


def given(sender: Person, body: str, *, has_diff: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the sender's own trailers, and those in someone else's name."""
    own: list[str] = []
    others: list[str] = []
    for found in CANDIDATE.finditer(MAILTO.sub("", body.partition("\n-- \n")[0])):
        # b4 0.16 drops most remarks, and `Acked-by: ... (the docs)` would then cover everything.
        remark = found["remark"] if re.search(r"\w", found["remark"] or "") else ""
        theirs, foreign = _reply(sender, found["person"] or found[0]).get_trailers()
        if has_diff:  # The sign-off is for the sender's own diff.
            theirs = [trailer for trailer in theirs if trailer.lname != "signed-off-by"]
        own += (one_line(trailer.as_string() + remark) for trailer in theirs)
        others += (one_line(trailer.as_string() + remark) for trailer in foreign)
    return tuple(own), tuple(others)


def _reply(sender: Person, trailer: str) -> b4.LoreMessage:
    """b4 0.16 takes minutes over a pasted log and fails on an odd date, so it gets an excerpt."""
    excerpt = EmailMessage()
    excerpt["Subject"], excerpt["Message-ID"] = "Re: it", "<a@reply>"
    excerpt["From"] = f'"{quote(sender.name)}" <{sender.address}>'
    excerpt.set_content(trailer)
    return b4.LoreMessage(excerpt)
