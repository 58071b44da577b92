"""Which of a base's selftests were seen to run which code, in the reviews so far."""

from collections.abc import Collection, Mapping

from patchbed import state
from patchbed.source.tree import Tree

Seen = dict[str, dict[str, list[str]]]  # by file and then by COLLECTION:TEST, the functions


def recall(base: Tree) -> Seen:
    return state.loads(base.repo.recall(f"ran-{base.id}") or "", Seen) or {}


def remember(base: Tree, test: str, functions: Mapping[str, Collection[str]]) -> None:
    seen = recall(base)
    for file, names in functions.items():
        seen.setdefault(file, {})[test] = sorted(names)
    base.repo.remember(f"ran-{base.id}", state.dumps(seen))
