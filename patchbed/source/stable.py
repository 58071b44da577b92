"""The notices that the maintainers of stable trees put above a patch when they mail it.

git looks for the author's `From:` line only at the very top of a mail's body. Below a notice it
misses that line, and takes the maintainer for the author.
"""

import re

NOTICE = re.compile(
    rb"""\s*(?:
        .{0,40}\ review\ patch\.\s+If\ anyone\ has\ any\ objections.*\n
        \s*-{4,}\n\s*
      | This\ is\ a\ note\ to\ let\ you\ know\ that\ I've\ just\ added\ the\ patch\ titled\n
        (?:.*\n){1,40}?(?:>?From\ .*\n(?=[\w-]+:\ )|commit\ [0-9a-f]{40}\n(?=(?:Author|From):\ ))
    )""",
    re.VERBOSE,
)
MAIL_HEADER = re.compile(rb"(?:From|Date|Subject|Content-Length):")
HEADERS = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*)+")
AUTHORSHIP = re.compile(rb"^(?:From|Date|Subject):.*\n(?:[ \t].*\n)*", re.MULTILINE)
DECODED = b"Content-Type: text/plain; charset=UTF-8\n"


def mail_below_notice(message: bytes) -> bytes | None:
    """Return what follows the notice in a decoded commit message, as a mail for `git mailinfo`."""
    if not (notice := NOTICE.match(message)):
        return None
    rest = message[notice.end() :].rstrip() + b"\n---\n"  # git wants a patch below a From line.
    if rest.startswith(b"Author: "):  # It is the output of `git show`.
        head, _, indented = rest.removeprefix(b"Author: ").partition(b"\n\n")
        rest = b"From: %s\nSubject: %s" % (head, re.sub(rb"(?m)^ {4}", b"", indented))
    if not (headers := HEADERS.match(rest)) or not MAIL_HEADER.match(rest):
        return DECODED + b"\n" + rest
    return DECODED + b"".join(AUTHORSHIP.findall(headers[0])) + b"\n" + rest[headers.end() :]
