"""From a worktree's branch back to the files of its series."""

import dataclasses
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.source import commits, patch, worktree
from patchbed.source.patch import Patch
from patchbed.source.series import Series
from patchbed.source.worktree import Worktree
from patchbed.workspace import PROGRAM

SUBJECT = re.compile(rb"^(Subject: *\[)([^]]*?)(?:[ ,]*\d+/(\d+))?(?=\])", re.MULTILINE)
NOTES = re.compile(rb"\A---\n(.*?)^(?: \S.* \| |diff )", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Exported:
    folder: Path
    total: int
    rewritten: int
    miscounted: bool  # Some subjects say n/N with an n or N that is no longer true.


def export(tree: Worktree, series: Series, *, force: bool, renumber: bool) -> Exported:
    if work := tree.unfinished():
        raise BadInput(f"{tree.path} has {work}. See `git status` there. Nothing was exported.")
    root, footing = tree.footing()
    folder, old_files = series.path / footing.folder, series.patches_in(footing.folder)
    if worktree.digest(series, footing.folder) != footing.seen and not force:
        raise BadInput(
            f"the patches in {folder} are not those that {tree.path} was made from. "
            f"To replace them: {PROGRAM} export --force"
        )

    history = _history(tree, root)
    old = commits.patches(tree, series, footing.base)
    kept = [next((one for one in old if _is(tree, commit, one)), None) for commit in history]
    if kept == old and old_files:
        mails = {path.name: path.read_bytes() for path in old_files}
    else:
        mails = _mails(tree, root, old, kept)
    covers = list(filter(None, [series.cover(footing.base)]))

    numbered = {
        **{path.name: _number(path.read_bytes(), 0, len(history)) for path in covers},
        **{name: _number(mails[name], n, len(history)) for n, name in enumerate(mails, start=1)},
    }
    mails |= {path.name: path.read_bytes() for path in covers}
    one_a_file = len(mails) - len(covers) == len(history)
    _write(folder, numbered if renumber and one_a_file else mails, old_files)

    if footing.ref and not footing.folder and series.base_commit:
        _set_base_commit(series, footing.ref)

    seen = worktree.digest(series, footing.folder)
    tree.save(root, dataclasses.replace(footing, seen=seen), exported=history[-1], open=False)
    tree.point_at(root)
    miscounted = one_a_file and not renumber and numbered != mails
    return Exported(folder, len(history), kept.count(None), miscounted)


def _history(tree: Worktree, root: str) -> list[str]:
    if merge := tree.git("log", "-1", "--merges", "--format=%h", f"{root}..HEAD"):
        raise BadInput(f"{merge} in {tree.path} is a merge, which no patch can be")
    if not (history := tree.git("rev-list", "--reverse", f"{root}..HEAD").split()):
        raise BadInput(f"{tree.path} has no commit on top of its base")
    for commit in history:
        if commits.tree_of(tree, commit) == commits.tree_of(tree, f"{commit}^"):
            raise BadInput(f"{commit[:12]} in {tree.path} changes nothing. Drop it.")
    return history


def _is(tree: Worktree, commit: str, one: Patch) -> bool:
    """Whether a patch still makes this commit, even if the lines that it changes have moved."""

    def describe(revision: str) -> tuple[str, str]:
        head = tree.git("log", "-1", "--format=%T %an <%ae> %ad", revision)
        message = tree.git("log", "-1", "--format=%B", revision)
        return head, re.sub(r"\s*\n", "\n", message)  # git tidies it in each rebase.

    if tree.git("log", "-1", "--format=%s", commit) != one.subject:
        return False
    try:
        [remade] = commits.chain(tree, f"{commit}^", [one], onto="")
    except patch.Conflict:
        return False
    return describe(remade) == describe(commit)


def _mails(
    tree: Worktree, root: str, old: list[Patch], kept: list[Patch | None]
) -> dict[str, bytes]:
    tag = next((found[2] for one in old if (found := SUBJECT.search(one.mail))), b"PATCH")
    notes = {one.subject: found[1] for one in old if (found := NOTES.match(one.diff))}
    mails = {}
    with tempfile.TemporaryDirectory() as folder:
        options = "--zero-commit", "--no-signature", f"--subject-prefix={tag.decode('latin-1')}"
        # As long as in a full clone. git would shorten them more here, and so change index lines.
        tree.git("format-patch", "--quiet", "--abbrev=12", *options, "-o", folder, f"{root}..HEAD")
        for path, same in zip(sorted(Path(folder).iterdir()), kept, strict=True):
            if not same:
                [new] = patch.read(tree, path)
                below_the_line = b"\n---\n" + notes.get(new.subject, b"")
                mails[path.name] = new.mail.replace(b"\n---\n", below_the_line, 1)
            elif same.path.name[:5] == path.name[:5]:
                mails[same.path.name] = same.mail
            else:
                mails[path.name] = same.mail
    return mails


def _number(mail: bytes, number: int, total: int) -> bytes:
    def count(found: re.Match[bytes]) -> bytes:
        place = f" {number:0{len(str(total))}}/{total}" if found[3] or total > 1 else ""
        return found[1] + found[2] + place.encode()

    return SUBJECT.sub(count, mail, 1)


def _set_base_commit(series: Series, commit: str) -> None:
    if not commit.startswith(series.base_commit):
        file = series.path / "series.toml"
        file.write_bytes(file.read_bytes().replace(series.base_commit.encode(), commit.encode()))


def _write(folder: Path, mails: dict[str, bytes], old_files: list[Path]) -> None:
    """Write all before replacing any, so that a full disk costs nothing."""
    folder.mkdir(exist_ok=True)
    changed = [
        n for n in mails if not (folder / n).exists() or (folder / n).read_bytes() != mails[n]
    ]
    for name in changed:
        (folder / f".{name}").write_bytes(mails[name])
    for name in changed:
        (folder / f".{name}").replace(folder / name)
    for path in old_files:
        if path.name not in mails:
            path.unlink()
