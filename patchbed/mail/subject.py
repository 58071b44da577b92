"""What a subject line says about a mail's place in a series."""

import re
from dataclasses import dataclass

import b4

from patchbed.mail.text import one_line

PREFIX = re.compile(r"(?:\[(?:[^][]|\[[^][]*\])*\]:? ?)*")
REPLY = re.compile(r"(re|aw|fwd?):|\w{2,3}: ?\[.*patch", re.IGNORECASE)
IMPLIED_TAGS = re.compile(r"patch|resend|v\d+|\d+/\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    title: str
    tags: tuple[str, ...]  # such as RFC and bpf-next
    version: int | None
    number: int  # 0 for a cover letter
    total: int
    numbered: bool
    reply: bool

    @classmethod
    def parse(cls, line: str) -> "Subject":
        line = one_line(line)
        title = PREFIX.sub("", line, count=1)
        # b4 gets the prefix alone, as it rewrites brackets in a title, and in its usual spelling.
        prefix = re.sub(r"[][,:]", " ", line.removesuffix(title))
        prefix = re.sub(r"(?i)(\d) ?(?:of|/) ?(\d)", r"\1/\2", prefix)
        prefix = re.sub(r"(?i)(patch|rfc)[-_/]?(v\d)", r"\1 \2", prefix)
        parsed = b4.LoreSubject(f"[{prefix}]")
        return cls(
            title=title,
            tags=tuple(tag for tag in parsed.prefixes if not IMPLIED_TAGS.fullmatch(tag)),
            version=None if parsed.revision_inferred else parsed.revision,
            number=parsed.counter,
            total=parsed.expected,
            numbered=not parsed.counters_inferred,
            reply=bool(REPLY.match(title)),
        )
