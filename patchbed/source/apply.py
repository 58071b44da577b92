"""Applying series. It happens in a scratch index, so a conflict leaves nothing behind."""

import dataclasses
from collections.abc import Mapping, Sequence

from patchbed import cache
from patchbed.progress import Progress
from patchbed.source import patch
from patchbed.source.patch import Conflict
from patchbed.source.series import Series
from patchbed.source.tree import Tree


def apply(
    tree: Tree, stack: Sequence[Series], progress: Progress, edited: Mapping[str, bytes] = {}
) -> Tree:
    """`edited` has, by the name of a series, a diff to apply in place of its patches."""
    if not stack:
        return tree
    parts: list[bytes] = []
    for series in stack:
        if series.name in edited:
            parts.append(edited[series.name])
        else:
            parts += map(patch.content, series.patches(tree.base))
            folder = series.folder(tree.base)
            if folder != series.path and folder.name != tree.base:
                progress.say(
                    f"{series.name} has no patches for {tree.base}: trying {folder.name}'s"
                )

    repo, key = tree.repo, cache.digest(tree.id, *parts)
    if not (patched := repo.recall(key)):
        with repo.locked(progress):
            progress.say(f"applying {', '.join(series.name for series in stack)}")
            repo.git("read-tree", tree.id, index="scratch")
            try:
                for series in stack:
                    _apply_series(tree, series, edited.get(series.name))
            except Conflict as conflict:
                raise Conflict(f"{conflict}\nNothing was applied.") from None
            patched = repo.git("write-tree", index="scratch")
            repo.remember(key, patched)
    return labelled(tree, patched, stack)


def labelled(tree: Tree, patched: str, stack: Sequence[Series]) -> Tree:
    """A tree that these series have had a hand in."""
    strangers = [
        [patch.content(path) for path in series.patches(tree.base)]
        for series in stack
        if series.imported
    ]
    return dataclasses.replace(
        tree,
        id=patched,
        series=(*tree.series, *(series.name for series in stack)),
        untrusted_series=(*tree.untrusted_series, *map(cache.digest, strangers)),
        unpatched=tree.unpatched or tree.id,
    )


def without_series(tree: Tree) -> Tree:
    """The tree that the series were applied to."""
    return Tree(tree.repo, tree.unpatched or tree.id, tree.origin, tree.base, commit=tree.commit)


def _apply_series(tree: Tree, series: Series, edited: bytes | None) -> None:
    if edited is None:
        for path in series.patches(tree.base):
            for one in patch.read(tree.repo, path):
                patch.apply(tree.repo, one.diff, name=path, onto=tree.origin)
    elif edited:
        patch.apply(tree.repo, edited, name=f"the edited {series.name}", onto=tree.origin)
