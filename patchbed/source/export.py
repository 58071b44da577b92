"""From a worktree's branch back to the files of its series."""

import dataclasses
import email.utils
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from patchbed.errors import BadInput
from patchbed.source import commits, diff, layout, pairing, patch, rewrite, worktree
from patchbed.source.layout import NewPatch, OldPatch
from patchbed.source.pairing import Change, Pairing
from patchbed.source.patch import Patch
from patchbed.source.series import Series, patch_order
from patchbed.source.worktree import Worktree
from patchbed.workspace import PROGRAM

FORMAT_PATCH = (
    *("format-patch", "--quiet", "--zero-commit", "--no-numbered", "--subject-prefix="),
    # As long as in a full clone. git would shorten ids more here, and so change index lines.
    "--abbrev=12",
    # Whatever format.* says in the tree's own configuration.
    *("--no-signature", "--no-signoff", "--no-cover-letter", "--no-base", "--no-thread"),
    *("--no-attach", "--no-from", "--suffix=.patch", "--src-prefix=a/", "--dst-prefix=b/"),
)
ENDS_A_MESSAGE = re.compile(r"^(---(\s*$| \S.*)|diff -.*|Index: .*)", re.MULTILINE)


@dataclass(frozen=True)
class Exported:
    folder: Path
    total: int
    rewritten: int
    miscounted: bool  # Some subjects say n/N with an n or N that is no longer true.
    set_aside: list[Path]  # dropped patches that had notes or replies


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str
    tree: str
    author: str
    date: str
    subject: str
    body: str

    def differences(self, other: "Commit") -> set[str]:
        """The parts of a mail in which the two differ. git tidies whitespace in each rebase."""
        pairs = {
            "From": (self.author, other.author),
            "Date": (self.date, other.date),
            "Subject": (self.subject.split(), other.subject.split()),
            "body": (_tidied(self.body), _tidied(other.body)),
        }
        return {name for name, (mine, theirs) in pairs.items() if mine != theirs}


def export(tree: Worktree, series: Series, *, force: bool, renumber: bool) -> Exported:
    tree.state()  # This refuses a folder that `edit` did not make.
    if work := tree.unfinished():
        raise BadInput(f"{tree.path} has {work}. See `git status` there. Nothing was exported.")
    base = tree.base()
    folder = series.path / base.folder
    if worktree.patches_digest(series, base.folder) != base.patches_digest and not force:
        raise BadInput(
            f"the patches in {folder} have changed since {tree.path} was made from them. "
            f"To replace them: {PROGRAM} export --force"
        )

    history = _history(tree, base.commit)
    source = series.folder(base.version)  # another version's, if this one has no patches yet
    old = layout.read(tree, series.files(base.version))
    with tempfile.TemporaryDirectory() as scratch:
        mailer = _Mailer(tree, history, old, Path(scratch))
        mails = mailer.mails()
    pairs, total = mailer.pairs, len(history)
    unchanged = {one.patch.mail for one in old}
    rewritten = sum(mail not in unchanged for mail in mails)

    cover = series.cover(base.version)
    covers, leading = {cover.name: cover.read_bytes()} if cover else {}, old[0].before
    numbered = (
        {name: rewrite.numbered(mail, 0, total) for name, mail in covers.items()},
        [rewrite.numbered(mail, 0, total) for mail in leading[:1]] + leading[1:],
        [rewrite.numbered(mail, number, total) for number, mail in enumerate(mails, start=1)],
    )
    miscounted = not renumber and numbered != (covers, leading, mails)
    if renumber:
        covers, leading, mails = numbered

    new = mailer.with_other_mails(mails, leading)
    files = layout.arrange(old, new, source, series.listing(source)) | covers
    if base.rebased and base.ref:
        files = {name: rewrite.with_base_commit(text, base.ref) for name, text in files.items()}
    if source not in (folder, series.path):
        fragments = (path for path in series.fragments(base.version) if path.parent == source)
        files |= {p.name: p.read_bytes() for p in fragments if not (folder / p.name).exists()}
    replaced = series.patches_in(base.folder)
    aside = _set_aside(folder, old, pairs) if replaced else {}
    layout.write(folder, files | aside, replaced)
    if base.rebased and base.ref and not base.folder:
        _set_base_commit(series, base.ref)

    base = dataclasses.replace(base, patches_digest=worktree.patches_digest(series, base.folder))
    tree.save(base, exported=history[-1].id, editing=False)
    tree.set_upstream(base)
    return Exported(folder, total, rewritten, miscounted, [folder / name for name in aside])


class _Mailer:
    """Makes a mail of each commit, from the patch that the commit came from if there is one."""

    def __init__(
        self, tree: Worktree, history: Sequence[Commit], old: Sequence[OldPatch], scratch: Path
    ) -> None:
        self._tree, self._history, self._old, self._scratch = tree, history, old, scratch
        self._kept: set[int] = set()  # the positions of the commits that keep their old mail
        formatted = scratch / "new patches"  # No patch has this name.
        tree.git(*FORMAT_PATCH, "-o", formatted, f"{history[0].parent}..HEAD")
        paths = sorted(formatted.iterdir(), key=patch_order)
        for commit in history:
            if line := ENDS_A_MESSAGE.search(commit.body):
                self._refuse(
                    commit, f"its message would end at the line {line[0].strip()!r}. Indent it"
                )
        self._new = [
            self._checked(commit, path.read_bytes(), path.name)
            for commit, path in zip(history, paths, strict=True)
        ]
        self.pairs = pairing.pair(
            [_change(one.patch) for one in old], [_change(one) for one in self._new]
        )

    def mails(self) -> list[bytes]:
        mails = [self._mail(position) for position in range(len(self._history))]
        kept = set(self.pairs.origin.values())
        gone = (one.patch for position, one in enumerate(self._old) if position not in kept)
        if (lines := b"".join(map(rewrite.base_lines, gone))) and not any(
            map(patch.base_commit, mails)
        ):
            first = self._read(self._mail(0, keep=False), self._name(0))[0]
            mails[0] = rewrite.with_base_lines(first, lines)
        return mails

    def with_other_mails(self, mails: Sequence[bytes], leading: Sequence[bytes]) -> list[NewPatch]:
        """Put each patch among the mails without a diff. `leading` stays at the very start."""
        patches = []
        for position, (mail, new) in enumerate(zip(mails, self._new, strict=True)):
            origin, squashed = self._sources(position)
            sources = [origin, *squashed] if origin else []
            before = [mail for one in sources if one is not self._old[0] for mail in one.before]
            after = [mail for one in sources for mail in one.after]
            group = [*(leading if position == 0 else []), *before, mail, *after]
            retitled = not origin or origin.patch.subject != new.subject
            refreshed = position not in self._kept
            patches.append(NewPatch(group, new.path.name, origin, retitled, refreshed))
        return patches

    def _sources(self, position: int) -> tuple[OldPatch | None, list[OldPatch]]:
        """Return the patch that a commit came from, and those that were squashed into it."""
        origin = self.pairs.origin.get(position)
        squashed = [self._old[other] for other in self.pairs.squashed.get(position, [])]
        return None if origin is None else self._old[origin], squashed

    def _name(self, position: int) -> str:
        origin, _ = self._sources(position)
        return (origin.patch if origin else self._new[position]).path.name

    def _mail(self, position: int, *, keep: bool = True) -> bytes:
        """Return a commit's mail. With `keep`, an old one that still fits is not changed."""
        commit, new, total = self._history[position], self._new[position], len(self._history)
        origin, squashed = self._sources(position)
        self._kept.discard(position)
        if origin:
            keep = keep and self._can_keep(origin)
            changed = commit.differences(self._remade(origin.patch, commit))
            if keep and not changed and self._applies(origin.patch, commit):
                self._kept.add(position)
                return origin.patch.mail
            mail = rewrite.updated(origin.patch, new, changed, [one.patch for one in squashed])
        else:
            mail = rewrite.fresh(new, rewrite.tags(self._old[0].patch.mail) or b"[PATCH] ")
        if self.pairs.origin.get(position) != position or total != len(self._old):
            mail = rewrite.numbered(mail, position + 1, total)
        if not self._applies(self._checked(commit, mail, self._name(position)), commit):
            self._refuse(commit, "its diff would not give the same files")
        return mail

    def _can_keep(self, one: OldPatch) -> bool:
        """The mails of a file share one -pN, and any that is rewritten needs -p1."""
        siblings = (other for other in self._old if other.patch.path == one.patch.path)
        return one.strip in (None, 1) or all(other is one for other in siblings)

    def _checked(self, commit: Commit, mail: bytes, name: str) -> Patch:
        """Read a mail back, and refuse it unless it has the whole of the commit's message."""
        one, *more = self._read(mail, name)
        lost = commit.differences(self._remade(one, commit))
        if "Subject" in lost:
            self._refuse(commit, f"its subject would be {one.subject!r}")
        if "body" in lost or more:
            self._refuse(commit, "a line of its message would be taken for a mail's header")
        return one

    def _read(self, mail: bytes, name: str) -> list[Patch]:
        (path := self._scratch / name).write_bytes(mail)
        return patch.messages(self._tree, path)

    def _remade(self, one: Patch, commit: Commit) -> Commit:
        """Return the commit with the author, date and message that a patch would give it."""
        made = commits.of_patch(self._tree, one, commit.tree, commit.parent)
        return _log(self._tree, "-1", made)[0]

    def _applies(self, one: Patch, commit: Commit) -> bool:
        """Whether a patch makes the commit's changes, even if the lines have moved."""
        self._tree.git("read-tree", commit.parent, index="scratch")
        try:
            patch.apply(self._tree, one.diff, name=one.path, onto=commit.parent)
        except patch.Conflict:
            return False
        return self._tree.git("write-tree", index="scratch") == commit.tree

    def _refuse(self, commit: Commit, result: str) -> NoReturn:
        raise BadInput(
            f'{commit.id[:12]} "{commit.subject}" would not survive `git am`: {result}.\n'
            f"Change the commit in {self._tree.path}. Nothing was exported."
        )


def _history(tree: Worktree, root: str) -> list[Commit]:
    tree.require_linear()
    if not (history := _log(tree, "--reverse", f"{root}..HEAD")):
        raise BadInput(f"{tree.path} has no commit on top of its base")
    before = [commits.tree_of(tree, root), *(commit.tree for commit in history)]
    for commit, parent_tree in zip(history, before, strict=False):
        if commit.tree == parent_tree:
            raise BadInput(f"{commit.id[:12]} in {tree.path} changes nothing. Drop it.")
    return history


def _log(tree: Worktree, *arguments: str) -> list[Commit]:
    fields = "--format=%H%n%P%n%T%n%an <%ae>%n%ai%n%s%n%b"
    rows = tree.git("log", "-z", "--no-show-signature", fields, *arguments).split("\0")[:-1]
    return [Commit(*row.split("\n", 6)) for row in rows]


def _tidied(message: str) -> list[str]:
    return [line.rstrip() for line in message.strip().split("\n") if line.strip()]


def _change(one: Patch) -> Change:
    date = email.utils.parsedate_tz(one.date)
    return Change(one.subject, (one.email, date), diff.parse(one.diff))


def _set_aside(folder: Path, old: Sequence[OldPatch], pairs: Pairing) -> dict[str, bytes]:
    """Return files for the dropped patches that hold text which no commit ever had."""
    files: dict[str, bytes] = {}
    for position in pairs.dropped:
        one = old[position]
        before = one.before if position else []
        if before or one.after or diff.parse(one.patch.diff).notes:
            name = layout.spare_name(folder, one.patch.path.name, files)
            files[name] = rewrite.mbox([*before, one.patch.mail, *one.after])
    return files


def _set_base_commit(series: Series, commit: str) -> None:
    if not commit.startswith(series.base_commit):
        file = series.path / "series.toml"
        file.write_bytes(file.read_bytes().replace(series.base_commit.encode(), commit.encode()))
