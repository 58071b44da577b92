"""The outline of a tree's manual: how its pages refer to one another and to other files.

Sphinx takes many minutes to learn that, by reading every page. This tells which pages it must read,
and stands in for the others.
"""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from patchbed.source import search
from patchbed.source.tree import Tree

TOP = "Documentation/"
PAGES = f"{TOP}**/*.rst"
DIRECTIVES = "kernel-doc|kernel-include|include|literalinclude|kernel-figure|figure|image"
DIRECTIVE = re.compile(rf"\.\. +({DIRECTIVES}):: *(?:\$\w+/)?(\S+)")
TOCTREE = re.compile(r"\.\. toctree::.*\n((?:[ \t]+.*\n?|\n)*)")
# With an address after it, even on the next line, it is a link to the outside.
LABEL = re.compile(r"\.\. +_`?([^`\n]+?)`?:[ \t]*$(?!\n[ \t]+\w+:/)", re.MULTILINE)
# Two lines of prose, which a reference cannot take its text from as it does from a title.
PROSE = re.compile(r"\s*\n[^\W_].*\n(?:[^\W_].*|)\n")
ROLE = re.compile(r":(ref|doc):`(?:[^`<]*<)?([^`<>]+)>?`")


@dataclass(frozen=True)
class Outline:
    """Of one page. Its pages and files are paths in the tree."""

    labels: dict[str, bool]  # with whether each may have a title
    refs: frozenset[str]  # labels
    docs: frozenset[str]  # the pages that it links to
    entries: frozenset[str]  # of its toctrees, which may be patterns
    includes: frozenset[str]
    is_orphan: bool  # It says that no toctree need list it.

    @classmethod
    def of(cls, page: str, text: str) -> "Outline":
        roles = [(role, " ".join(target.split())) for role, target in ROLE.findall(text)]
        lines = (line.strip() for body in TOCTREE.findall(text) for line in body.splitlines())
        entries = (re.sub(r".*<(.*)>$", r"\1", line) for line in lines if line[:1] not in ":")
        return cls(
            {one[1].lower(): not PROSE.match(text, one.end()) for one in LABEL.finditer(text)},
            frozenset(target.lower() for role, target in roles if role == "ref"),
            frozenset(_page(page, target) for role, target in roles if role == "doc"),
            frozenset(_page(page, entry) for entry in entries),
            frozenset(named_by(page, *one) for one in DIRECTIVE.findall(text)),
            ":orphan:" in text,
        )


class Manual:
    def __init__(self, tree: Tree, like: "Manual | None" = None) -> None:
        """`like` is the manual of a similar tree. Only the pages that differ from it are read."""
        self.tree = tree
        self.files = search.blobs(tree, TOP)
        pages = {page: blob for page, blob in self.files.items() if page.endswith(".rst")}
        known = like.pages.items() if like else ()
        self.pages: dict[str, Outline] = {
            page: outline for page, outline in known if like and like.files[page] == pages.get(page)
        }
        rest = [page for page in pages if page not in self.pages]
        for start in range(0, len(rest), 500):
            some = rest[start : start + 500]
            texts = tree.repo.blobs(pages[page].id for page in some)
            self.pages |= {page: Outline.of(page, next(texts)) for page in some}

    @functools.cached_property
    def labels(self) -> dict[str, list[tuple[str, bool]]]:
        """For each label, the pages that define it, with whether it may have a title there."""
        found: dict[str, list[tuple[str, bool]]] = {}
        for page, outline in self.pages.items():
            for label, has_title in outline.labels.items():
                found.setdefault(label, []).append((page, has_title))
        # autosectionlabel makes one of each title, as PAGE:TITLE.
        by_name = {page.lower(): page for page in self.pages}
        for label in {ref for outline in self.pages.values() for ref in outline.refs if ":" in ref}:
            name, _, title = label.partition(":")
            if page := by_name.get(f"{TOP.lower()}{name}.rst", ""):
                lines = (
                    self.tree.repo.read(self.tree.id, page).lower().replace("`", "").splitlines()
                )
                if title in map(str.strip, lines):
                    found.setdefault(label, []).append((page, True))
        return found

    def unlisted(self) -> set[str]:
        """Return the pages that no toctree lists and no page includes."""
        entries = {entry for outline in self.pages.values() for entry in outline.entries}
        listed = entries.union(*(outline.includes for outline in self.pages.values()))
        listed |= {f"{TOP}index.rst", *self._profiles()}
        orphans = {page for page, outline in self.pages.items() if outline.is_orphan}
        orphans |= {page for page, outline in self.pages.items() if outline.includes & orphans}
        left = self.pages.keys() - listed - orphans
        patterns = [entry for entry in entries if re.search(r"[*?[]", entry)]
        return {page for page in left if not any(_matches(page, one) for one in patterns)}

    def referring_to(self, labels: Collection[str], pages: Collection[str]) -> Iterator[str]:
        for page, one in self.pages.items():
            if not (one.refs.isdisjoint(labels) and (one.docs | one.entries).isdisjoint(pages)):
                yield page

    def _profiles(self) -> list[str]:
        """Newer trees make a toctree of the subsystem profiles in MAINTAINERS."""
        lines = search.matching(self.tree, f"^P:.*{TOP}", "MAINTAINERS")
        return [line.text.split()[-1] for line in lines]


def named_by(page: str, directive: str, argument: str) -> str:
    """Return the file that a directive of a page names."""
    if directive in ("kernel-doc", "kernel-include"):
        return posixpath.normpath(argument)
    folder = TOP if argument.startswith("/") else posixpath.dirname(page)
    return posixpath.normpath(f"{folder}/{argument}")


def _page(page: str, target: str) -> str:
    return named_by(page, "doc", target.removesuffix(".rst") + ".rst")


def _matches(page: str, pattern: str) -> bool:
    is_as_deep = "**" in pattern or page.count("/") == pattern.count("/")
    return is_as_deep and fnmatch.fnmatchcase(page, pattern)
