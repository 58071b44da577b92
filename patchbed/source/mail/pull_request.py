"""The text that `git request-pull` writes. All of it is untrusted."""

import re
from dataclasses import dataclass

from patchbed.errors import BadInput
from patchbed.source.mail.patch_message import PatchMessage

# Mail programs wrap and pad lines, so any white space may stand between two words.
START = re.compile(r"^[^\S\n]*The\s+following\s+changes\s+since\s+commit\s", re.MULTILINE | re.I)
BASE = re.compile(START.pattern + r"\s*([0-9a-f]{12,40})\b", START.flags)
LOCATION_AND_TIP = re.compile(
    r"are\s+available\s+in\s+the\s+git\s+repository\s+at:?\s+(?P<url>\S+)\s+(?:(?P<ref>\S+)\s+)?"
    r"for\s+you\s+to\s+fetch\s+changes\s+up\s+to\s+(?P<tip>[0-9a-f]{12,40})\b",
    re.IGNORECASE,
)
SHORTLOG_AUTHOR = re.compile(r"^\S.* \((\d{1,6})\):\s*$", re.MULTILINE)

# These transports run no command and read no local file. Neither pattern matches an option.
URL = re.compile(r"(https?|git)://(\w[\w.-]*|\[[0-9a-f:]+\])(:\d{1,5})?/[\w./~%+@-]*", re.ASCII)
REF = re.compile(r"\w[\w./+@#=,-]*")


@dataclass(frozen=True)
class PullRequest:
    cover: PatchMessage
    version: int
    url: str
    ref: str
    base: str
    tip: str
    commits: int  # how many its shortlog counts, or 0 if it has none


def parse(cover: PatchMessage, version: int = 1) -> PullRequest:
    """Read the request in a message. Refuse a URL or a ref that is not safe to give to git."""
    what = f"the pull request {cover.subject!r}"
    base = BASE.search(cover.body)
    found = LOCATION_AND_TIP.search(cover.body, base.end()) if base else None
    if not (base and found):
        raise BadInput(
            f"{what} does not name a base commit, a repository and a tip, "
            "as `git request-pull` does. Ask its sender for that command's output."
        )
    url, ref = found["url"], found["ref"] or "HEAD"
    if not URL.fullmatch(url):
        raise BadInput(
            f"{what} names the repository {url!r}, which was not contacted.\n"
            "Only plain https://, http:// and git:// URLs are fetched, with no user name. "
            "Put the repository's public URL in a copy of the mail, and import that."
        )
    if not REF.fullmatch(ref) or ".." in ref:
        raise BadInput(
            f"{what} names {ref!r}, which is not a branch or a tag. Nothing was fetched."
        )
    commits = sum(map(int, SHORTLOG_AUTHOR.findall(cover.body, found.end())))
    return PullRequest(cover, version, url, ref, base[1].lower(), found["tip"].lower(), commits)
