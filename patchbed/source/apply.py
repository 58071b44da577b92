"""Applying series. It happens in a scratch index, so a conflict leaves nothing behind."""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchbed import cache
from patchbed.files import printable
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source import commits, links, partial_index, patch, prerequisites
from patchbed.source.patch import Conflict
from patchbed.source.repo import Repo
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.trust import Sandboxing


def apply(
    tree: Tree, stack: Sequence[Series], progress: Progress, edited: Mapping[str, bytes] = {}
) -> Tree:
    """Apply series in order. `edited` maps a series' name to a diff that replaces its patches."""
    # Each group's links are judged by themselves: those of an imported series are never followed.
    for _, group in itertools.groupby(stack, key=lambda series: series.imported):
        tree = _apply_group(tree, list(group), progress, edited)
    return tree


def _apply_group(
    tree: Tree, stack: Sequence[Series], progress: Progress, edited: Mapping[str, bytes]
) -> Tree:
    parts: list[object] = []
    for series in stack:
        if series.name in edited:
            parts.append(edited[series.name])
        else:
            parts += [(patch.content(file.path), file.strip) for file in series.files(tree.base)]
            for remark in series.remarks(tree.base):
                progress.say(remark)

    repo, key = tree.repo, cache.digest(tree.id, *parts)
    if not (patched := repo.recall(key)):
        with repo.locked(progress):
            progress.say(f"applying {', '.join(series.name for series in stack)}")
            patched = tree.id
            for series in stack:
                try:
                    patched = _apply_series(tree, patched, series, edited.get(series.name))
                except Conflict as conflict:
                    is_edited = series.name in edited
                    advice = "" if is_edited else prerequisites.advice(series, tree.base)
                    ending = f"Nothing was applied. {advice}".rstrip()
                    raise Conflict(conflict.problem, conflict.places, ending) from None
            repo.remember(key, patched)
    return labelled(tree, patched, stack)


def labelled(tree: Tree, patched: str, stack: Sequence[Series]) -> Tree:
    """The Tree for `patched`, which is what applying these series to `tree` gave."""
    imported = [
        [patch.content(path) for path in series.patches(tree.base)]
        for series in stack
        if series.imported
    ]
    new_links = links.added(tree.repo, tree.id, patched)
    if imported and new_links:
        names = ", ".join(series.name for series in stack)
        listed = (f"{path} is a link out of the tree, to {to}" for path, to in new_links.items())
        problem = f"{names} is imported, and so may not link to files of this host"
        raise Conflict(printable(problem), list(map(printable, listed)))
    strangers = list(map(cache.digest, imported))
    if tree.trust.sandboxing is Sandboxing.ALWAYS:
        strangers += (cache.digest_files(series.path) for series in stack if not series.imported)
    trust = tree.trust.adding(strangers, onto=tree.id)
    # The user's own series may link to the host's files, even on top of an imported one.
    of_links = tree.trust.without_series()
    return dataclasses.replace(
        tree,
        id=links.follow(tree.repo, patched, tree.folder, only=new_links, trust=of_links),
        series=(*tree.series, *(series.name for series in stack)),
        trust=trust,
        unpatched=tree.unpatched or tree.id,
    )


def contains(tree: Tree, series: Series, progress: Progress) -> bool:
    """Tell whether a series has been applied to a tree already."""
    with contextlib.suppress(CommandFailed):
        with tree.repo.locked(progress):
            patches = commits.patches(tree.repo, series, tree.base)
        return reverts(tree.repo, tree.id, patches)
    return False


def reverts(repo: Repo, tree: str, patches: Sequence[patch.Patch]) -> bool:
    """Tell whether some patches could be taken out of a tree."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(CommandFailed):
        repo.git("read-tree", tree, index=(index := Path(scratch, "index")))
        for one in reversed(patches):
            repo.git("apply", "--cached", "--reverse", stdin=one.diff, index=index)
        return True
    return False


def without_series(tree: Tree) -> Tree:
    """The tree that the series were applied to."""
    bare = tree.unpatched or tree.id
    trust = tree.trust.without_series()
    return dataclasses.replace(tree, id=bare, series=(), trust=trust, unpatched="").as_base_of(tree)


def _apply_series(base: Tree, tree: str, series: Series, edited: bytes | None) -> str:
    """`tree` is the id of what the series before it have made of the base."""
    repo = base.repo
    diffs: list[tuple[object, bytes]] = [(f"the edited {series.name}", edited)] if edited else []
    if edited is None:
        files = series.files(base.base)
        diffs = [(file.path, one.diff) for file in files for one in patch.read(repo, file)]
    paths = (path for _, diff in diffs for path in patch.paths(repo, diff))
    with partial_index.of(repo, tree, paths) as index:
        for name, diff in diffs:
            patch.apply(repo, diff, name=name, onto=base.origin, index=index.file)
        return index.write_tree()
