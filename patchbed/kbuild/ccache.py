"""Which ccache a compiler uses, and what keeps it from returning a wrong object.

The user's ccache has objects of all their trees and modules, so no sandbox sees it. A sandbox reads
a second one, which has only what was compiled from a published release with nothing added.
"""

import os
import re
from collections import Counter
from pathlib import Path

from patchbed import cache, fingerprints, gate, mounts
from patchbed.source.tree import Tree

PUBLISHED = "ccache"  # in the cache's root
USERS_SETTINGS = re.compile(r"(CCACHE|DISTCC)_\w+")
READ_ONLY = {"CCACHE_DIR": "/tmp/ccache", "CCACHE_READONLY": "1", "CCACHE_NOSTATS": "1"}
# In its direct modes, ccache checks the headers that a file used last time. It misses a new one
# that hides one of them. With this it preprocesses each file, which is slower and always right.
EXACT = {"CCACHE_NODIRECT": "1"}

HEADER_SUFFIXES = ".h", ".inc", ".def"
GENERATED_INTO = {"asm", "generated"}  # kbuild makes headers for directories of these names.
NEVER_INCLUDED = "Documentation/", "tools/"  # by what goes through patchbed-cc


def own_environment() -> dict[str, str]:
    users = {name: text for name, text in os.environ.items() if USERS_SETTINGS.fullmatch(name)}
    return {"CCACHE_DIR": str(cache.root() / cache.OWN_CCACHE), **users}


def published() -> Path:
    """Return the directory that a sandbox may read. It has one entry for each release."""
    directory = cache.root() / PUBLISHED
    for private in directory.glob("?/"):  # An older cache has the user's own ccache here.
        gate.delete(private)
    return directory


def reading(tree: Tree) -> dict[str, str]:
    """Return the variables with which a sandbox finds the objects of the release under a tree."""
    entry = _entry(tree.trust.seed or tree.id)
    cache.hold(entry)
    return {"CCACHE_REMOTE_STORAGE": f"file:{entry}"} if entry.is_dir() else {"CCACHE_DISABLE": "1"}


def publishing(tree: Tree, storage: str) -> dict[str, str]:
    """Return the variables that also store each object for sandboxes, if anybody has this tree."""
    downloaded = ":" in tree.pinned
    if tree.series or not (downloaded or (tree.pinned and mounts.is_system(tree.origin))):
        return {}
    (entry := _entry(tree.id)).mkdir(parents=True, exist_ok=True)
    cache.hold(entry)
    return {"CCACHE_REMOTE_STORAGE": f"{storage} file:{entry}".strip(), "CCACHE_RESHARE": "1"}


def namespace(compiler: str, headers: str) -> dict[str, str]:
    """Return the variable for patchbed-cc. `headers` is what hiding_headers() gave."""
    return {"PATCHBED_NAMESPACE": cache.digest(fingerprints.of_tool(compiler), headers)}


def hiding_headers(tree: Tree) -> str:
    """Digest the names of those headers that could hide another, or be hidden by one."""
    names = (name for name in tree.repo.list_files(tree.id) if name.endswith(HEADER_SUFFIXES))
    headers = [name for name in names if not name.startswith(NEVER_INCLUDED)]
    uses = Counter(name.rpartition("/")[2] for name in headers)

    def has_namesake(name: str) -> bool:
        *directories, last = name.split("/")
        return uses[last] > 1 or not GENERATED_INTO.isdisjoint(directories)

    return cache.digest(list(filter(has_namesake, headers)))


def _entry(tree_id: str) -> Path:
    return cache.root() / PUBLISHED / tree_id
