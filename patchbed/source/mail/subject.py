"""What a subject line says about a message's place in a series.

b4 0.16 takes `[PATCH 1 of 2]` and `[PATCH v6,19/24]` for lone patches, and rewrites the brackets
in a title, so this does not use its parser.
"""

import re
from dataclasses import dataclass

from patchbed.source.mail.text import one_line

PREFIX = re.compile(r"(?:\[(?:[^][]|\[[^][]*\])*\]:? ?)*")
COUNTER = re.compile(r"(?<!\S)(\d+) ?(?:of|/) ?(\d+)(?!\S)", re.IGNORECASE)
VERSION = re.compile(r"(?<!\S)v(\d{1,4})(?!\S)", re.IGNORECASE)
PATCHSET = {"patchset", "patch-set", "patches", "patchseries"}
NO_TAGS = {"patch", "resend", *PATCHSET}
REPLY = re.compile(r"(re|aw|fwd?):|\w{2,3}: ?\[.*patch", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    line: str
    title: str
    tags: tuple[str, ...]  # such as RFC and bpf-next
    version: int | None
    number: int  # 0 for a cover letter
    total: int
    numbered: bool
    announced: bool  # The prefix says that this is a patch, and is not just the name of a list.
    patchset: bool  # The prefix says that this stands for several patches.

    @classmethod
    def parse(cls, line: str) -> "Subject":
        line = one_line(line)
        title = PREFIX.sub("", line, count=1)
        prefix = re.sub(r"[][,:;]", " ", line.removesuffix(title))
        prefix = re.sub(r"(?i)(patchset|patch|rfc)[-_/]?(v?\d)", r"\1 \2", prefix)
        counter, version = COUNTER.search(prefix), VERSION.search(prefix)
        words = VERSION.sub("", COUNTER.sub("", prefix)).split()
        lowered = set(map(str.lower, words))
        return cls(
            line=line,
            title=title,
            tags=tuple(word for word in words if word.lower() not in NO_TAGS),
            version=int(version[1]) if version else None,
            number=int(counter[1]) if counter else 1,
            total=int(counter[2]) if counter else 1,
            numbered=bool(counter),
            announced=bool(counter) or "patch" in lowered,
            patchset=bool(lowered & PATCHSET),
        )

    @property
    def reply(self) -> bool:
        return not self.announced and bool(REPLY.match(self.title))

    def tagged(self, tag: str) -> bool:
        return tag in map(str.lower, self.tags)
