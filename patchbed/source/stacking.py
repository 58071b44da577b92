"""Choosing the edition of the shipped series that goes under the user's own series.

The user's work stays on the edition that it was made on, whatever a later release ships. The
workspace records that edition at the first use. Work without a record is matched by its content.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from patchbed.errors import BadInput
from patchbed.progress import Progress
from patchbed.source import editions, patch, series
from patchbed.source.apply import apply
from patchbed.source.editions import Edition
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.source.worktree import Worktree
from patchbed.workspace import PROGRAM, Workspace

BLOB_BEFORE = re.compile(rb"^index ([0-9a-f]{7})[0-9a-f]*\.\.", re.MULTILINE)
BLOB_IN_TREE = re.compile(r"^\d+ blob ([0-9a-f]{7})", re.MULTILINE)


@dataclass(frozen=True)
class Stack:
    series: list[Series]  # in the order to apply them
    edition: Edition | None = None  # of the shipped ones, if there are also some of the user's


def applied(
    tree: Tree, stack: Sequence[Series], progress: Progress, edited: Mapping[str, bytes]
) -> Tree:
    """Apply series. Those below the first edited one go first, since that result is cached."""
    first = next((index for index, one in enumerate(stack) if one.name in edited), 0)
    return apply(apply(tree, stack[:first], progress), stack[first:], progress, edited)


def match(
    workspace: Workspace,
    stack: Sequence[Series],
    tree: Tree,
    progress: Progress,
    edited: Mapping[str, bytes] = {},
) -> Stack:
    """Return the stack with its shipped series taken from the edition that suits the user's.

    That is the first of these on which the whole stack applies:

    1. An edition that is recorded for one of the user's series, from the top one down.
    2. The current edition, unless a series that stacks on a shipped one has no record.
    3. The edition with the most of the files that the user's series were made from.

    If there is none, the first one is returned, so that the caller reports its conflict.
    """
    if len(stack) < 2 or not (own := _users(workspace, stack)) or len(own) == len(stack):
        return Stack(list(stack))
    matcher = _Matcher(workspace, stack, own, tree, progress, edited)
    if not (found := next(filter(matcher.applies, matcher.candidates()), None)):
        return next(matcher.candidates(), Stack(list(stack)))
    matcher.remember(found)
    matcher.announce(found)
    return found


def on_edition(workspace: Workspace, stack: Sequence[Series], edition: Edition) -> Stack:
    """Return the stack with its shipped series taken from an edition, which must have them."""
    own = _users(workspace, stack)
    known = series.of_edition(edition)
    known |= {one.name: one for one in _users(workspace, [*series.stored(workspace).values()])}
    known |= {one.name: one for one in own}
    # Each edition says for itself what its series stack on.
    below = {name for one in stack for name in one.stacks_on}
    tops = [one.name for one in stack if one in own or one.name not in below]
    needed = {one.name for one in series.select(known, tops)}
    chosen = series.select(known, [one.name for one in stack if one.name in needed])
    return Stack(chosen, edition if any(one.shipped for one in chosen) else None)


def dependents(workspace: Workspace, name: str) -> list[Series]:
    """Return the user's series that stack on the named one, directly or through others."""
    known, found = series.available(workspace), []
    for one in series.stored(workspace).values():
        with suppress(BadInput):  # It is reported when that series is used.
            if known[name] in series.select(known, [one.name])[:-1]:
                found.append(one)
    return found


def _users(workspace: Workspace, stack: Sequence[Series]) -> list[Series]:
    """Return the user's own series. In patchbed's clone, editing a shipped one makes it so."""
    if not editions.is_own_clone(workspace):
        return [one for one in stack if not one.shipped]
    shipped = editions.current(workspace).names
    return [
        one
        for one in stack
        if not (one.shipped or one.name in shipped) or Worktree(workspace.trees / one.name).exists()
    ]


@dataclass(frozen=True)
class _Matcher:
    workspace: Workspace
    stack: Sequence[Series]
    own: Sequence[Series]
    tree: Tree
    progress: Progress
    edited: Mapping[str, bytes]

    @property
    def _stacked(self) -> list[Series]:
        """The user's series that stack on a shipped one, from the top one down."""
        shipped = [one for one in self.stack if one not in self.own]
        known = {one.name: one for one in self.stack}
        return [
            one
            for one in reversed(self.own)
            if any(below in shipped for below in series.select(known, [one.name]))
        ]

    def candidates(self) -> Iterator[Stack]:
        """Yield the stack on each edition that has its series, the likeliest first."""
        known = editions.known(self.workspace)
        stacks = {}
        for edition in known:
            with suppress(BadInput):
                stacks[edition.id] = on_edition(self.workspace, self.stack, edition)
        recorded = list(map(self._recorded, self._stacked))
        preferred = [*recorded, known[0].id] if all(recorded) else recorded
        if editions.is_own_clone(self.workspace):  # A change to patches/ there is meant to count.
            preferred.insert(0, known[0].id)
        yield from (stacks.pop(edition) for edition in preferred if edition in stacks)
        yield from sorted(stacks.values(), key=self._missing_files)

    def applies(self, stack: Stack) -> bool:
        with suppress(BadInput):
            applied(self.tree, stack.series, self.progress, self.edited)
            return True
        return False

    def remember(self, found: Stack) -> None:
        """Keep the edition for the series that are stored. One that is read from mail is not."""
        paths = {one.path for one in series.stored(self.workspace).values()}
        if not found.edition or paths.isdisjoint(one.path for one in self.own):
            return
        with suppress(OSError):  # patches/ may be read-only. The match is then made again.
            editions.keep(self.workspace, found.edition)
            for one in self._stacked:
                if one.path in paths and not self._recorded(one):
                    editions.record_use(self.workspace, one.name, self.tree.base, found.edition.id)

    def announce(self, found: Stack) -> None:
        """Tell the user if some shipped series is not as this release has it."""
        current = series.of_edition(editions.current(self.workspace))

        def content(one: Series) -> list[bytes]:
            return list(map(patch.content, one.patches(self.tree.base)))

        earlier = [
            one.name
            for one in found.series
            if one.shipped
            and (one.name not in current or content(one) != content(current[one.name]))
        ]
        if earlier:
            top = (self._stacked or self.own)[0].name
            self.progress.say(f"taking {', '.join(earlier)} as shipped when {top} was made")
        if earlier and self._stacked:
            self.progress.say(f"for today's version: {PROGRAM} rebase --series {top} --shipped")

    def _recorded(self, one: Series) -> str:
        """Return the id of the edition that an edited tree or a series is on, if that is known."""
        if one.name in self.edited and (edition := self._worktree(one).base().edition):
            return edition
        return editions.used_by(self.workspace, one.name, self.tree.base)

    def _missing_files(self, stack: Stack) -> float:
        """Count the files that the user's series were made from, and that a stack does not give."""
        missing = 0
        for one in self.own:
            try:
                below = stack.series[: stack.series.index(one)]
                tree = applied(self.tree, below, self.progress, self.edited)
                blobs = BLOB_IN_TREE.findall(tree.repo.git("ls-tree", "-r", tree.id))
                missing += len(self._made_from(one) - set(blobs))
            except BadInput:
                return float("inf")
        return missing

    def _made_from(self, one: Series) -> set[str]:
        """Return short ids of the files in a series' tree's base, or else in its `index` lines."""
        worktree = self._worktree(one)
        if worktree.exists() and (base := worktree.base()).version == self.tree.base:
            return set(BLOB_IN_TREE.findall(worktree.git("ls-tree", "-r", base.commit)))
        mails = map(patch.content, one.patches(self.tree.base))
        return {blob.decode() for mail in mails for blob in BLOB_BEFORE.findall(mail)}

    def _worktree(self, one: Series) -> Worktree:
        return Worktree(self.workspace.trees / one.name)
