"""Applying series. It happens in a scratch index, so a conflict leaves nothing behind."""

import codecs
import dataclasses
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.tree.repo import Repo
from patchbed.tree.series import Series
from patchbed.tree.source import Tree

MAX_PATCH_BYTES = 64 << 20


def apply(tree: Tree, stack: Sequence[Series], progress: Progress) -> Tree:
    if not stack:
        return tree
    for series in stack:
        folder = series.folder(tree.base)
        if folder != series.path and folder.name != tree.base:
            progress.say(f"{series.name} has no patches for {tree.base}: trying {folder.name}'s")
    mails = {path: _read(path) for series in stack for path in series.patches(tree.base)}
    names = tuple(series.name for series in stack)

    repo, key = tree.repo, cache.digest(tree.id, *mails.values())
    if not (patched := repo.recall(key)):
        with repo.locked(progress):
            progress.say(f"applying {', '.join(names)}")
            repo.git("read-tree", tree.id, index="scratch")
            for path, mail in mails.items():
                _apply_file(tree, path, mail)
            patched = repo.git("write-tree", index="scratch")
            repo.remember(key, patched)
    return dataclasses.replace(tree, id=patched, series=names)


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_PATCH_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_PATCH_BYTES >> 20} MiB")
    mail = path.read_bytes().removeprefix(codecs.BOM_UTF8).lstrip()
    return mail if mail.endswith(b"\n") else mail + b"\n"


def _apply_file(tree: Tree, path: Path, mail: bytes) -> None:
    try:
        diffs = [diff for diff in _diffs(tree.repo, mail) if diff.strip()]
    except CommandFailed as error:
        raise BadInput(f"{path} cannot be read as a patch: {error.stderr}") from None
    if not diffs:
        raise BadInput(f"{path} holds no diff. Is it `git format-patch` output, saved as UTF-8?")
    for diff in diffs:
        try:
            tree.repo.git("apply", "--cached", "--whitespace=nowarn", stdin=diff, index="scratch")
        except CommandFailed as error:
            raise BadInput(
                f"{path} does not apply to {tree.origin}\n"
                f"{_conflicts(diff.decode(errors='replace'), error.stderr)}\nNothing was applied."
            ) from None


def _diffs(repo: Repo, mail: bytes) -> Iterator[bytes]:
    """The diff of each message in a file, decoded as `git am` would."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repo.git("mailsplit", "-b", f"-o{folder}", stdin=mail)
        for message in sorted(folder.iterdir()):
            outputs = folder / "message", folder / "diff"
            repo.git("mailinfo", "--quoted-cr=strip", *outputs, stdin=message.read_bytes())
            yield outputs[1].read_bytes()


def _conflicts(diff: str, complaint: str) -> str:
    """Name the hunks that git knows only by their first line."""
    failed = re.findall(r"patch failed: (.+):(\d+)$", complaint, re.MULTILINE)
    lines, file, number = [], "", 0
    for line in diff.splitlines():
        if header := re.match(r"--- [^/]+/([^\t]+)", line):
            file, number = header[1], 0
        elif hunk := re.match(r"@@ -(\d+)", line):
            number += 1
            if (file, hunk[1]) in failed:
                lines.append(f"  {file}, hunk #{number}: {line}")
    return "\n".join(lines or (f"  {line}" for line in complaint.splitlines()))
