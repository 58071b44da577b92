"""Which old patch each commit came from, after commits were reworded, moved, split or squashed."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from patchbed.source.diff import Diff

COMMON = 20  # A line that more commits than this change says nothing about any of them.


@dataclass(frozen=True)
class Change:
    """What identifies a patch or a commit."""

    subject: str
    authorship: Hashable  # the author and the date, which git keeps through an amend or a rebase
    diff: Diff


@dataclass(frozen=True)
class Pairing:
    """Old patches and commits are given by their positions."""

    origin: dict[int, int]  # by commit, the patch that it came from
    squashed: dict[int, list[int]]  # by commit, the other patches whose changes it has now
    dropped: list[int]


def pair(patches: Sequence[Change], commits: Sequence[Change]) -> Pairing:
    old, new = dict(enumerate(patches)), dict(enumerate(commits))  # Those not yet paired.
    origin: dict[int, int] = {}

    def join(patch: int, commit: int) -> None:
        origin[commit] = patch
        del old[patch], new[commit]

    def by_key(key: Callable[[Change], Hashable], *, unique: bool = False) -> None:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for patch, change in old.items():
            waiting[key(change)].append(patch)
        counts = Counter(map(key, new.values()))
        for commit, change in list(new.items()):
            found = waiting[key(change)]
            if found and (not unique or len(found) == counts[key(change)] == 1):
                join(found.popleft(), commit)

    def by_shared_lines() -> None:
        index = _index({commit: change.diff.lines for commit, change in new.items()})
        for patch, change in list(old.items()):
            if free := [commit for commit in _ranked(change.diff.lines, index) if commit in new]:
                join(patch, free[0])

    by_key(lambda change: (change.subject, change.diff.files, change.diff.lines))
    by_key(lambda change: change.subject)
    by_key(lambda change: (change.diff.files, change.diff.lines))
    by_shared_lines()
    by_key(lambda change: (change.authorship, change.diff.files), unique=True)

    # A commit has swallowed a patch if it has gained lines that the patch had.
    gained = {
        commit: commits[commit].diff.lines - patches[patch].diff.lines
        for commit, patch in origin.items()
    }
    index, squashed, dropped = _index(gained), defaultdict(list), []
    for patch, change in old.items():
        if takers := _ranked(change.diff.lines, index):
            squashed[takers[0]].append(patch)
        else:
            dropped.append(patch)
    return Pairing(origin, dict(squashed), dropped)


def _index(lines: Mapping[int, Iterable[Hashable]]) -> dict[Hashable, list[int]]:
    """For each line, the commits that have it."""
    index = defaultdict(list)
    for commit, own in lines.items():
        for line in own:
            index[line].append(commit)
    return {line: commits for line, commits in index.items() if len(commits) <= COMMON}


def _ranked(lines: Iterable[Hashable], index: Mapping[Hashable, list[int]]) -> list[int]:
    """The commits that have any of the lines, those with the most first."""
    shared = Counter(commit for line in lines for commit in index.get(line, ()))
    return sorted(shared, key=lambda commit: (-shared[commit], commit))
