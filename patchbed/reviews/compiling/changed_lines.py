"""The lines that a build must get through, to show that a patch has not broken their file."""

from collections.abc import Iterator

from patchbed.kconfig.conditionals import Branch, code_lines, without_comments
from patchbed.reviews import kinds
from patchbed.reviews.patches import Patch
from patchbed.source.hunks import FileChange


def of(patch: Patch) -> dict[str, list[int]]:
    """Return them by file, for each file that the kernel's build is to read."""
    found = {}
    for change in patch.changes:
        file = change.path
        if not file or "build" not in kinds.readers(patch, file) or kinds.is_copy(patch, change):
            continue
        if kinds.of(patch, file) in (kinds.MAKEFILE, kinds.KCONFIG):
            found[file] = change.added or [1]
        elif not patch.only_comments(change) and (lines := sorted({*of_code(patch, change)})):
            found[file] = lines
    return found


def of_code(patch: Patch, change: FileChange) -> Iterator[int]:
    """Yield the added code, the old code that an #if now hides, and a line for each loss."""
    text = patch.read(change.path)
    old, new = code_lines(change.path, patch.read_old(change)), code_lines(change.path, text)
    kept = {line: now for line in sorted(old) if (now := change.moved(line)) in new}

    lines = [line for line in change.added if line in new]
    lines += (now for line, now in kept.items() if _conditions(new[now]) != _conditions(old[line]))
    # A removed line cannot be compiled, so the next one in its #if branch stands in for it.
    for hunk in (hunk for hunk in change.hunks if not any(line in new for line in hunk.new)):
        for branch in {old[line] for line in hunk.old if line in old}:
            beside = [now for line, now in kept.items() if old[line] == branch]
            lines += [now for now in beside if now >= hunk.new.start][:1] or beside[-1:]
    # At the least, as for a file that has only moved, the compiler must read the file.
    lines = lines or sorted(new, key=lambda line: (len(_conditions(new[line])), line))[:1]
    yield from lines or ([1] if old or without_comments(text).strip() else [])


def _conditions(branch: Branch | None) -> tuple[str, ...]:
    return branch.conditions if branch else ()
