"""trees/NAME: a git repository of the user's own, in which a series is a branch."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path, PurePosixPath

from patchbed import state
from patchbed.errors import BadInput, CheckFailed, HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source import commits, links, snapshot, source_path, task_files
from patchbed.source.apply import labelled
from patchbed.source.patch import Patch
from patchbed.source.repo import VERBATIM, Repo, borrowing
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.workspace import PROGRAM, Workspace

FORMAT = 2  # of .git/patchbed.json
BRANCH, BASE_BRANCH = "series", "base"
UNFINISHED = (
    *("rebase-merge", "rebase-apply", "sequencer"),
    *("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG"),
)


@dataclass(frozen=True)
class Base:
    """A root commit of the tree: where it came from, and where the patches on it belong."""

    commit: str
    version: str  # VERSION.PATCHLEVEL
    source: str  # with `ref`, as in the build settings
    ref: str
    folder: str  # within the series
    patches_digest: str  # of the files in that folder, when we last read or wrote them
    rebased: bool = False  # The series was moved here, so its base-commit must follow.
    pinned: str = ""  # as in Tree
    edition: str = ""  # the id of the edition of the shipped series in it, if it has any

    @property
    def name(self) -> str:
        """Return the value for --base that gives this base, if it has no source."""
        return self.pinned or self.version


@dataclass(frozen=True)
class State:
    bases: dict[str, Base]  # By commit. After a rebase, `git rebase --abort` needs the old one.
    exported: str  # the commit that patches/ has
    editing: bool  # `edit` came after the last `export`


@dataclass(frozen=True)
class _StoredBase:
    """The fields of a Base after its commit, in their order, under the names that are stored."""

    base: str
    source: str
    ref: str
    folder: str
    seen: str
    rebased: bool = False
    pinned: str = ""
    edition: str = ""


@dataclass(frozen=True)
class _Stored:
    """A State as .git/patchbed.json has it. A new field needs a default, for older trees."""

    footings: dict[str, _StoredBase]
    exported: str
    open: bool
    format: int = 1


def patches_digest(series: Series, folder: str) -> str:
    """Return a digest of the patches in a folder. Trees store it, so it must never change."""
    contents = [path.read_bytes() for path in series.patches_in(folder)]
    return hashlib.sha256(repr((contents,)).encode()).hexdigest()[:16]


class Worktree(Repo):
    """One tree under trees/. It shares nothing with the cache, and patchbed never deletes it."""

    @property
    def git_dir(self) -> Path:
        return self.path / ".git"

    @property
    def checkout(self) -> Path:
        return self.path

    @property
    def _workspace(self) -> Workspace:
        return Workspace(next(up.parent for up in self.path.parents if up.name == "trees"))

    def exists(self) -> bool:
        return (self.git_dir / "patchbed.json").exists()

    def state(self) -> State:
        if not (saved := self._stored()):
            raise BadInput(f"{self.path} was not made by: {PROGRAM} edit --series {self.path.name}")
        bases = {}
        for commit, stored in saved.footings.items():
            base = Base(commit, *astuple(stored))
            source = base.source if saved.format > 1 else self._migrated_source(base)
            bases[commit] = replace(base, source=source_path.loaded(source, self._workspace))
        return State(bases, saved.exported, saved.open)

    def save(self, base: Base, *, exported: str, editing: bool) -> None:
        footings = {}
        for one in [*(self.state().bases.values() if self.exists() else ()), base]:
            portable = replace(one, source=source_path.stored(one.source, self._workspace))
            commit, *values = astuple(portable)
            footings[commit] = _StoredBase(*values)
        state.save(self.git_dir / "patchbed.json", _Stored(footings, exported, editing, FORMAT))

    def base(self) -> Base:
        """Return the base that HEAD descends from."""
        bases = self.state().bases
        if not (
            base := bases.get(self.git("rev-list", "--first-parent", "--max-parents=0", "HEAD"))
        ):
            raise BadInput(
                f"HEAD in {self.path} does not descend from the branch {BASE_BRANCH}. "
                f"To change the base, use: {PROGRAM} rebase"
            )
        return base

    def unfinished(self) -> str | None:
        """Describe the work in the tree that is not committed, if there is any."""
        if any((self.git_dir / name).exists() for name in UNFINISHED):
            return "a git command that is not finished"
        if self.git("status", "--porcelain", "--untracked-files=normal", as_user=True):
            return "uncommitted changes"
        return None

    def unexported(self) -> str | None:
        """Describe the work in the tree that patches/ does not have, if there is any."""
        tips = {self.git("rev-parse", "HEAD"), self._tip(BRANCH)} - {""}
        moved = tips != {self.state().exported}
        return self.unfinished() or ("commits that are not exported" if moved else None)

    def require_linear(self) -> None:
        if merge := self.git("rev-list", "-1", "--merges", "--abbrev-commit", "HEAD"):
            raise BadInput(
                f"{merge} in {self.path} is a merge, and a series cannot hold one. "
                "Remove it with `git rebase` there."
            )

    def changes(self, series: Series, below: Tree, progress: Progress) -> bytes:
        """Copy the files on disk into `below`'s repository, and return their diff from the base."""
        repo = below.repo
        root, tree = self.base().commit, snapshot.take(repo, self.path, progress)

        def diff(*options: str) -> str:
            return repo.git(
                "diff-tree", *options, root, tree, env=borrowing(self.objects), strip=False
            )

        if not series.imported and links.outside(repo, tree).links:
            changed = set(diff("-r", "-z", "--name-only").split("\0"))
            tree = links.follow(
                repo, tree, self.path, only=changed, trust=below.trust.without_series()
            )
        return os.fsencode(diff("--patch", "--binary"))

    def start(
        self, series: Series, below: Tree, source: str, ref: str, edition: str, progress: Progress
    ) -> None:
        """Check out the series as patches/ has it, on the tree that it is applied to."""
        if self.exists() and (work := self.unexported()):
            raise BadInput(f"{self.path} has {work}. Export that first: {PROGRAM} export")
        if not self.exists() and _is_taken(self.path):
            raise BadInput(f"{self.path} is in the way: `edit` did not make it. Move it elsewhere.")
        patches = commits.patches(below.repo, series, below.base)
        with below.repo.locked(progress):  # Find a conflict or a bad link before anything is made.
            root = commits.root(below.repo, below.id, "trial")
            *_, trial = commits.chain(below.repo, root, patches, onto=below.origin)
        task_files.refuse_in_commits(below.repo, f"{root}..{trial}", series)
        labelled(below, commits.tree_of(below.repo, trial), [series])
        if self.exists():
            self._check_out_series(series, patches, below, source, ref, edition, progress)
            return

        trees = self.path.parent
        trees.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), (trees / ".gitignore").open("x") as rules:
            rules.write("*\n")
        # Made out of sight, so that an interruption leaves no half of a tree.
        with tempfile.TemporaryDirectory(prefix=".edit-", dir=trees) as scratch:
            fresh = Worktree(Path(scratch, self.path.name))
            fresh.path.mkdir()
            fresh.git("init", "--quiet")
            fresh.set_attributes(VERBATIM)
            fresh._check_out_series(series, patches, below, source, ref, edition, progress)
            fresh.path.rename(self.path)

    def rebase(self, onto: Base) -> None:
        """Move the branch. A conflict raises CheckFailed, and is left for git's own commands."""
        if work := self.unfinished():
            raise BadInput(f"{self.path} has {work}. See `git status` there.")
        self.require_linear()
        old = self.base().commit
        # git goes through each commit, so even a file that a later one deletes is written.
        touched = self.git("log", "-z", "--format=", "--name-only", "--no-renames", f"{old}..HEAD")
        self._protect_untracked([*self.changed_files("HEAD", onto.commit), *touched.split("\0")])
        self.save(onto, exported=self.state().exported, editing=True)
        try:
            self.git("rebase", "--quiet", "--onto", onto.commit, old, env=commits.COMMITTER)
        except CommandFailed:
            if not (conflicts := self.git("diff", "--name-only", "--diff-filter=U").splitlines()):
                raise
            subject = self.git("log", "-1", "--format=%s", "REBASE_HEAD")
            raise CheckFailed(
                f'"{subject}" conflicts in {", ".join(conflicts)}\n'
                f"In {self.path}: resolve that, `git add` and `git rebase --continue`, "
                f"or else `git rebase --abort`.\nThen, here: {PROGRAM} export"
            ) from None

    def set_upstream(self, base: Base) -> None:
        """Let a plain `git rebase -i` and `git status` know where the series begins."""
        if self._tip(BASE_BRANCH) in ("", *self.state().bases):  # Or the user has committed on it.
            self.git("update-ref", f"refs/heads/{BASE_BRANCH}", base.commit, env=commits.COMMITTER)
        if self._tip(BRANCH):
            self.git("branch", "--quiet", f"--set-upstream-to={BASE_BRANCH}", BRANCH)

    def add_root(self, below: Tree, progress: Progress) -> str:
        """Copy a tree from the cache, and make it a root commit."""
        have = self.state().bases if self.exists() else {}
        wanted = "".join(f"{line}\n" for line in (below.id, *(f"^{r}^{{tree}}" for r in have)))
        packs, env = self.objects / "pack/pack", borrowing(below.repo.objects)
        with progress.step(f"copying {below.origin}"):
            self.git("pack-objects", "--revs", "--window=0", packs, stdin=wanted.encode(), env=env)
        stack = "".join(f", with {name}" for name in below.series)
        return commits.root(self, self._unignored(below.id), f"{below.origin}{stack}")

    def _check_out_series(
        self,
        series: Series,
        patches: Iterable[Patch],
        below: Tree,
        source: str,
        ref: str,
        edition: str,
        progress: Progress,
    ) -> None:
        root = self.add_root(below, progress)
        *_, tip = commits.chain(self, root, patches, onto=below.origin)
        if self.exists():
            self._protect_untracked(self.changed_files("HEAD", tip))
        with progress.step("checking the series out", often_quick=True):
            self.git("checkout", "--quiet", "-B", BRANCH, tip, env=commits.COMMITTER)
        folder = "" if series.folder(below.base) == series.path else below.base
        digest = patches_digest(series, folder)
        base = Base(
            root, below.base, source, ref, folder, digest, pinned=below.pinned, edition=edition
        )
        self.save(base, exported=tip, editing=True)
        self.set_upstream(base)

    def _protect_untracked(self, written: Iterable[str]) -> None:
        """Refuse to write where the user has a file of their own. git overwrites ignored ones."""
        paths = {PurePosixPath(name) for name in written if name}
        taken = paths | {folder for path in paths for folder in path.parents}
        untracked = map(PurePosixPath, self.git("ls-files", "-z", "--others").split("\0")[:-1])
        hidden = (  # `git status` says nothing about a change to these.
            PurePosixPath(row[2:])
            for row in self.git("ls-files", "-z", "-v").split("\0")[:-1]
            if row[0] != "H" and os.path.lexists(self.path / row[2:])
        )
        own = (*untracked, *hidden)
        if lost := [str(one) for one in own if one in taken or not paths.isdisjoint(one.parents)]:
            raise BadInput(
                f"this would overwrite files in {self.path} that git does not track: "
                f"{', '.join(lost)}\nMove them elsewhere, and run the command again."
            )

    def _stored(self) -> _Stored | None:
        return state.load(self.git_dir / "patchbed.json", _Stored)

    def _migrated_source(self, base: Base) -> str:
        def has_this_tree(root: Path) -> bool:
            other = Worktree(Workspace(root).trees / self.path.name)
            with suppress(OSError):
                saved = other._stored()
                return saved is not None and base.commit in saved.footings
            return False

        return source_path.migrated(base.source, self._workspace, has_this_tree)

    def _tip(self, branch: str) -> str:
        """Return a branch's commit, or "" if the user has deleted or renamed the branch."""
        return self.git("branch", "--list", "--format=%(objectname)", branch)

    def _unignored(self, tree: str) -> str:
        """Remove Debian's rule that ignores the whole top level, which hides new files."""
        rules, removed = re.subn(r"(?m)^/\*\n", "", self.read(tree, ".gitignore"))
        return self.with_file(tree, ".gitignore", rules) if removed else tree

    def _report_damage(self, cause: str) -> HostError:
        return HostError(f"{self.path} is damaged ({cause}). See `git fsck` there.")


def find(trees: Path) -> list[Worktree]:
    return [tree for tree in map(Worktree, sorted(trees.glob("[!.]*"))) if tree.exists()]


def in_use(trees: Path) -> dict[str, Worktree]:
    """Return the trees that stand in for their series: not exported, or changed since."""
    return {one.path.name: one for one in find(trees) if one.state().editing or one.unexported()}


def _is_taken(path: Path) -> bool:
    """Tell whether the path holds anything but an empty directory."""
    return path.is_symlink() or (path.exists() and (not path.is_dir() or any(path.iterdir())))
