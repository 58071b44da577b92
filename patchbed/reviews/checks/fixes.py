"""Whether a patch's Fixes: tags name commits of the tree that it is for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source.history import History

END = re.compile(r"""["'”]\)\W*$""")  # of a subject
# A mail program may have wrapped it. It ends at an empty line, or at the next trailer. The rest of
# a subject may look like one, as in 'ring: Count")'.
TRAILER = r"[ \t]*Fixes:|[\w-]+: (?!.*\"\)$)"
TAG = re.compile(rf"^[ \t]*Fixes ?: *(.*(?:\n(?!{TRAILER})[ \t]*\S.*)*)", re.I | re.M)
# A word such as "decade" is no commit.
COMMIT = re.compile(r"\W*(?:commit\W+)?(?![a-f]{6,7}\b)([0-9a-f]{6,64})\b>?(.*)", re.IGNORECASE)
ELLIPSIS = re.compile(r"\.\.\.|\N{HORIZONTAL ELLIPSIS}")
SHORTEST = 12  # letters that a shortened subject must keep


@dataclass(frozen=True)
class Tag:
    text: str
    commit: str  # Empty if the tag has none that can be read.
    subject: str


class Fixes(Check[Patch]):
    name = "Fixes"
    rank = 1
    needs_tree = False

    def command(self, patch: Patch, result: Result) -> list[str]:
        commits = [tag.commit for tag in tags(patch.message) if tag.commit] or ["THE-COMMIT"]
        return ["git", "show", "--no-patch", '--format=Fixes: %h ("%s")', "--abbrev=12", *commits]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        """Without history, there is only the tag's form to check."""
        found = [tag for tag in tags(patch.message) if plan.submission.history or not tag.commit]
        return "it has a Fixes: tag" if found else None

    def run(self, patch: Patch, context: Context) -> Result:
        return judge(patch.message, context.submission.history)


def tags(message: str) -> Iterator[Tag]:
    for wrapped in TAG.findall(message):
        lines = wrapped.split("\n")
        end = next((number for number, line in enumerate(lines, 1) if END.search(line)), None)
        text = " ".join(" ".join(lines[:end]).split())
        found = COMMIT.match(text)
        yield Tag(text, found[1].lower() if found else "", found[2].strip() if found else "")


def judge(message: str, history: History | None) -> Result:
    wrong, absent, unread = list[Finding](), list[Finding](), list[Finding]()
    for tag in tags(message):
        if not tag.commit:
            unread.append(
                Finding(f"this tag does not begin with a commit: Fixes: {tag.text[:100]}")
            )
        elif history:
            known = history.subject(tag.commit)
            is_ancestor = known is not None and history.has_ancestor(tag.commit)
            backport = None if is_ancestor else history.subject_of_backport(tag.commit)
            subject = backport or known
            if subject is None:
                absent.append(Finding(f"the tree has no commit {tag.commit}"))
            elif not _letters(tag.subject):
                unread.append(Finding(f'the tag lacks the subject of {tag.commit}, "{subject}"'))
            elif not cites(tag.subject, subject):
                wrong.append(Finding(f'the subject of {tag.commit} is "{subject}"'))
            elif not (is_ancestor or backport):
                absent.append(Finding(f"{tag.commit} is not an ancestor of the base"))

    findings = [*wrong, *absent, *unread]
    if wrong or (absent and history and history.whole):
        return Result.failed(counted(len(wrong) + len(absent), "wrong tag"), findings)
    if absent:
        result = Result.warned("the clone has only part of the history", findings)
        return result.for_reviewer()
    if unread:
        return Result.warned(f"{counted(len(unread), 'tag')} cannot be checked", findings)
    return Result.passed("each tag names an ancestor, by its subject")


def cites(cited: str, subject: str) -> bool:
    """Tell whether a tag's text is a subject, whatever its quotes, and even if it is cut short."""
    whole, parts = _letters(subject), list(map(_letters, ELLIPSIS.split(cited)))
    if whole in "".join(parts):
        return True
    return len("".join(parts)) >= SHORTEST and bool(re.search(".*".join(parts), whole))


def _letters(text: str) -> str:
    return "".join(re.findall(r"[^\W_]", text.casefold()))


CHECK = Fixes()
