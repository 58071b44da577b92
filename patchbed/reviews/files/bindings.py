"""What else a change to a binding concerns: other bindings, and the device trees that use it."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from patchbed.reviews.files import schemas
from patchbed.reviews.patches import Patch
from patchbed.source import search
from patchbed.source.tree import Tree

GLOB = f"{schemas.FOLDER}/**/*.yaml"
# The lines under each `compatible:`, which are indented further than it is.
COMPATIBLE = re.compile(r"^( *)compatible:(.*\n(?:\1 .*\n|\n)*)", re.MULTILINE)
VALUE = re.compile(
    r"""(?:const: |- |\[ ?|, )['"]?(\w[\w,.+/-]*\w)['"]?(?=\s*(?:$|#|\]|, ))""", re.M
)
MOST_REFERRERS = 50  # whose compatibles stand in for those of a shared schema


@dataclass(frozen=True)
class Change:
    """A patch's changes to bindings."""

    files: tuple[str, ...]  # with those that it removes
    referrers: tuple[str, ...]  # the other bindings that have a $ref to one of those
    compatibles: tuple[str, ...]  # that they describe
    edited: frozenset[str]  # those of the compatibles that are on changed lines

    @classmethod
    def of(cls, patch: Patch) -> "Change":
        names = {name for one in patch.changes for name in (one.old_path, one.path)}
        files = sorted(filter(schemas.is_binding, names))
        referrers = _referrers(patch.after, files)
        texts = [t.repo.read(t.id, file) for file in files for t in (patch.before, patch.after)]
        # One that selects by a pattern is often named after a compatible.
        found = [*compatibles(texts), *(stem for stem in map(_stem, files) if "," in stem)]
        found = found or compatibles(map(patch.read, referrers[:MOST_REFERRERS]))
        changed = "\n".join(re.findall(r"(?m)^[-+].*", patch.diff))
        edited = frozenset(re.findall(r"[\w,.+/-]*\w", changed)).intersection(found)
        return cls(tuple(files), tuple(referrers), tuple(dict.fromkeys(found)), edited)

    @property
    def schema_ids(self) -> tuple[str, ...]:
        """Parts of the $id of each schema that may judge a node differently."""
        own = (file.removeprefix(schemas.FOLDER) for file in (*self.files, *self.referrers))
        return *own, "generated-compatibles"

    def users(self, tree: Tree, *globs: str) -> list[str]:
        """Return the files that have a node with one of the compatibles, the likeliest first.

        A compatible that very many files have is a generic fallback, and says little.
        """
        found = defaultdict(set)
        for line in search.containing(tree, [f'"{one}"' for one in self.compatibles], *globs):
            found[line.file].update({*re.findall('"([^"]+)"', line.text)} & {*self.compatibles})
        uses = Counter(one for its in found.values() for one in its)

        def rank(file: str) -> tuple[bool, int]:
            return min(
                ((one not in self.edited, uses[one]) for one in found[file]), default=(True, 0)
            )

        return sorted(found, key=rank)


def compatibles(texts: Iterable[str]) -> list[str]:
    """Return the compatibles that some bindings name. No parser reads a stranger's YAML here."""
    blocks = (block for text in texts for _, block in COMPATIBLE.findall(text))
    return [value for block in blocks for value in VALUE.findall(block)]


def _stem(file: str) -> str:
    return posixpath.basename(file).removesuffix(".yaml")


def _referrers(tree: Tree, files: Collection[str]) -> list[str]:
    found = []
    for line in search.containing(tree, map(posixpath.basename, files), GLOB):
        if ref := re.search(r"""\$ref: ['"]?(?:[^\s#]*/schemas(?=/))?([^\s#'"]+)""", line.text):
            folder = schemas.FOLDER if ref[1].startswith("/") else posixpath.dirname(line.file)
            if posixpath.normpath(f"{folder}/{ref[1]}") in files and line.file not in files:
                found.append(line.file)
    return list(dict.fromkeys(filter(schemas.is_binding, found)))


def changed(patch: Patch) -> bool:
    return any(
        schemas.is_binding(one.path) or schemas.is_binding(one.old_path) for one in patch.changes
    )
