"""What is reviewed: a series as it was submitted, and each of its patches with its trees."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchbed.errors import BadInput
from patchbed.kbuild.series_base import SeriesBase
from patchbed.kconfig.conditionals import COMMENT_OR_LITERAL, without_comments
from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.progress import Progress
from patchbed.source import apply, commits, drift, envelope, hunks, part
from patchbed.source import patch as patch_files
from patchbed.source.drift import Drift, Mismatch
from patchbed.source.envelope import Envelope
from patchbed.source.history import History
from patchbed.source.hunks import FileChange
from patchbed.source.patch import Conflict
from patchbed.source.series import Series
from patchbed.source.tree import Tree

# These are not built into a kernel, whatever its config.
NOT_THE_KERNEL = ("Documentation/", "samples/", "scripts/", "tools/")


class AlreadyApplied(BadInput):
    """The base has all of a series."""


@dataclass(frozen=True)
class Posting:
    """What a reply needs of the mail of a patch or a cover letter."""

    subject: str = ""  # with its prefix
    message_id: str = ""
    envelope: Envelope | None = None


@dataclass(frozen=True, eq=False)
class Patch:
    number: int
    total: int
    subject: str
    author: str
    message: str
    diff: str
    before: Tree
    after: Tree  # If the patch has not applied, this is the same as `before`.
    commit: str = ""  # Only one that has applied has one.
    label: str = ""  # such as "4/5". `number` and `total` count only the patches under review.
    posting: Posting = field(default_factory=Posting)
    drift: Drift | None = None  # if it did not apply as it is

    @property
    def envelope(self) -> Envelope | None:
        """Only one that came by mail has one."""
        return self.posting.envelope

    @property
    def mail(self) -> str:
        """The patch as `git format-patch` gives it. One that has not applied is as it came."""
        if self.commit:
            return commits.as_mail(self.after.repo, self.commit)
        return (
            f"From: {self.author}\nSubject: [PATCH] {self.subject}\n\n{self.message}\n{self.diff}"
        )

    @property
    def cache_key(self) -> object:
        """The change counts, and not its message."""
        return self.before.id, self.after

    @functools.cached_property
    def changes(self) -> list[FileChange]:
        return hunks.between(self.after.repo, self.before.id, self.after.id)

    @functools.cached_property
    def added(self) -> set[tuple[str, int]]:
        """The file and the number of each line that it adds."""
        return {(change.path, line) for change in self.changes for line in change.added}

    @property
    def files(self) -> list[str]:
        """The files that it adds or changes."""
        return [change.path for change in self.changes if change.path]

    def kernel_files(self, *suffixes: str) -> list[str]:
        """Return those of its files that are source for the kernel."""
        return in_kernel(self.files, *suffixes)

    def only_comments(self, change: FileChange) -> bool:
        """Tell whether the compiler sees no difference in a file of C or assembly."""
        if change.path != change.old_path or not change.path.endswith((".c", ".h", ".S")):
            return False
        old, new = self.read_old(change), self.read(change.path)
        return _code(old) == _code(new) and _risky_comments(new) <= _risky_comments(old)

    def read_old(self, change: FileChange) -> str:
        """Return a changed file as it was before the patch, or nothing if it is new."""
        return self.before.repo.read(self.before.id, change.old_path) if change.old_path else ""

    def read(self, file: str) -> str:
        """Return a file as the patch leaves it, or nothing if there is none."""
        return self.after.repo.read(self.after.id, file)


@dataclass(frozen=True, eq=False)
class Submission:
    """The whole series."""

    below: SeriesBase
    subject: str
    patches: Sequence[Patch]
    conflict: Conflict | None = None  # of the first patch that does not apply
    has_that_patch: bool = False  # The conflict comes from the tree having it already.
    history: History | None = None  # of the base, if that is a clone
    mismatches: Sequence[Mismatch] = ()  # the hunks of that patch which the tree does not fit
    cover: Posting | None = None
    is_part: bool = False  # --patches leaves some of the series out.

    @property
    def series(self) -> Series:
        return self.below.stack[-1]

    @property
    def base(self) -> Tree:
        return self.patches[0].before

    @property
    def base_name(self) -> str:
        """The base in words, which may name a local path."""
        tree = self.below.tree
        return ", with ".join(filter(None, [tree.origin, " and ".join(tree.series)]))

    @property
    def applied(self) -> list[Patch]:
        return [patch for patch in self.patches if patch.commit]

    @functools.cached_property
    def whole(self) -> Patch:
        """All that has applied, as if it were one patch."""
        return replace(self.patches[-1], before=self.base)

    def follow(self, patch: Patch, file: str, line: int) -> tuple[str, int] | None:
        """Return where a line of a patch's tree is after the last patch, if it is still there."""
        for later in self.patches[patch.number :]:
            if change := next((one for one in later.changes if one.old_path == file), None):
                if not (change.path and (line := change.moved(line))):
                    return None
                file = change.path
        return file, line


def _code(text: str) -> list[str]:
    """Return the lines that have code. An empty one counts only where it ends a macro."""
    lines = without_comments(text).replace("\\\n", " ").split("\n")
    return [line.strip() for line in lines if line.strip()]


def _risky_comments(text: str) -> int:
    """Count those that a compiler warns of: with a /* inside, or one line that goes on."""
    comments = filter(None, COMMENT_OR_LITERAL.findall(text))
    return sum("/*" in one[2:] or (one.startswith("//") and one.endswith("\\")) for one in comments)


def is_of_device_trees(file: str) -> bool:
    """Tell whether a file lies among the device trees, which go into no kernel of a review."""
    return "/boot/dts/" in file


def in_kernel(files: Sequence[str], *suffixes: str) -> list[str]:
    """Pick the kernel's own files with some suffixes, if make can be asked for them."""
    names = (name for name in files if name.endswith(suffixes) and PLAIN_PATH.fullmatch(name))
    return [name for name in names if not name.startswith(NOT_THE_KERNEL)]


def submitted(below: SeriesBase, progress: Progress, *, only: str = "") -> Submission:
    """Apply a series, or the patches that `only` numbers, as far as it goes."""
    series, base, repo = below.stack[-1], below.tree, below.tree.repo
    history, envelopes = History.of(below.source, below.ref), envelope.load(series.path)
    with repo.locked(progress):
        every = commits.patches(repo, series, base.base)
        numbers = part.numbers(only, len(every))
        mails = [every[number - 1] for number in numbers]
        made, conflict = drift.chain(base, mails, history)
    if conflict and apply.reverts(repo, base.id, mails):
        problem = f"{series.name} is already applied: {base.origin} has all of its changes"
        raise AlreadyApplied(problem)

    def posting(mail: patch_files.Patch) -> Posting:
        found = re.search(r"<([!-;=?-~]+)>", mail.header("Message-ID"))
        return Posting(
            mail.header("Subject"), found[1] if found else "", envelopes.get(mail.subject)
        )

    trees = [*_trees(base, [commits.tree_of(repo, commit) for commit in made], series)]
    last = trees[-1][1] if trees else base
    patches = [
        Patch(
            number=index + 1,
            total=len(mails),
            subject=mail.subject,
            author=f"{mail.author} <{mail.email}>",
            message=mail.body.decode(errors="replace").strip(),
            diff=mail.diff.decode(errors="replace"),
            before=last,
            after=last,
            label=f"{numbers[index]}/{len(every)}",
            posting=posting(mail),
        )
        for index, mail in enumerate(mails)
    ]
    for index, (commit, (before, after)) in enumerate(zip(made, trees, strict=True)):
        diff = commits.diff(repo, commit)  # Only its line numbers are sure to be the tree's.
        patches[index] = replace(
            patches[index], before=before, after=after, commit=commit, diff=diff, drift=made[commit]
        )

    letter, stuck = series.cover(base.base), mails[len(made) :][:1]
    cover = letter and patch_files.messages(repo, letter)[0]
    return Submission(
        below,
        cover.subject if cover else patches[0].subject,
        patches,
        conflict,
        has_that_patch=bool(stuck) and apply.reverts(repo, last.id, stuck),
        history=history,
        mismatches=drift.mismatches(repo, last.id, stuck[0].diff) if stuck else (),
        cover=posting(cover) if cover else None,
        is_part=len(mails) < len(every),
    )


def _trees(base: Tree, ids: Sequence[str], series: Series) -> Iterator[tuple[Tree, Tree]]:
    """Yield the tree before each patch and the one after it.

    What is made from a stranger's series is filed under all of its patches, as any of them may have
    run. That holds for the last tree, which `build` finds too. An earlier one is filed under the
    trees so far. It thus serves each version that begins with the same changes, and is made where
    no later patch has run.
    """
    trees = [apply.labelled(base, one, [series]) for one in ids]
    for number, tree in enumerate(trees, start=1):
        so_far, trust = tuple(one.id for one in trees[:number]), tree.trust
        if trust != base.trust and number < len(trees):
            trust = replace(trust, strangers=(*base.trust.strangers, *so_far))
        elif trust != base.trust:
            trust = replace(trust, aliases=so_far)
        after = replace(tree, trust=trust)
        if number > 1:
            yield replace(trees[number - 2], trust=trust), after
        else:
            yield base.as_base_of(tree).confined(), after
