"""trees/NAME: a git repository of the user's own, in which a series is a branch."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, files
from patchbed.errors import BadInput, CheckFailed
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source import commits
from patchbed.source.repo import Repo
from patchbed.source.series import Series
from patchbed.source.tree import Tree
from patchbed.workspace import PROGRAM

BRANCH, BASE_BRANCH = "series", "base"
UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


@dataclass(frozen=True)
class Footing:
    """What a root commit was made from, and where the patches on it belong."""

    base: str
    source: str
    ref: str
    folder: str  # within the series
    seen: str  # a digest of the patches there, when we last read or wrote them


@dataclass(frozen=True)
class State:
    footings: dict[str, Footing]  # By root commit: `git rebase --abort` goes back to another.
    exported: str  # the commit that patches/ has
    open: bool  # `edit` came after the last `export`


def digest(series: Series, folder: str) -> str:
    return cache.digest([path.read_bytes() for path in series.patches_in(folder)])


class Worktree(Repo):
    """It shares nothing with the cache, and patchbed never deletes it."""

    @property
    def git_dir(self) -> Path:
        return self.path / ".git"

    @property
    def checkout(self) -> Path:
        return self.path

    def exists(self) -> bool:
        return (self.git_dir / "patchbed.json").exists()

    def state(self) -> State:
        if not (saved := files.load(self.git_dir / "patchbed.json")):
            raise BadInput(f"{self.path} was not made by: {PROGRAM} edit --series {self.path.name}")
        footings = {root: Footing(**values) for root, values in saved["footings"].items()}
        return State(**saved | {"footings": footings})

    def save(self, root: str, footing: Footing, *, exported: str, open: bool) -> None:
        footings = (self.state().footings if self.exists() else {}) | {root: footing}
        files.save(self.git_dir / "patchbed.json", State(footings, exported, open))

    def footing(self) -> tuple[str, Footing]:
        """The commit that HEAD stands on."""
        root = self.git("rev-list", "--first-parent", "--max-parents=0", "HEAD")
        if not (footing := self.state().footings.get(root)):
            raise BadInput(
                f"HEAD in {self.path} does not stand on the branch {BASE_BRANCH}. "
                f"To change the base, use: {PROGRAM} rebase"
            )
        return root, footing

    def unfinished(self) -> str | None:
        """What keeps HEAD from being all that the user has there."""
        if any((self.git_dir / name).exists() for name in UNFINISHED):
            return "a git command that is not finished"
        if self.git("status", "--porcelain", "--untracked-files=normal", as_user=True):
            return "uncommitted changes"
        return None

    def unexported(self) -> str | None:
        tips = self.git("rev-parse", "HEAD", f"refs/heads/{BRANCH}").split()
        moved = set(tips) != {self.state().exported}
        return self.unfinished() or ("commits that are not exported" if moved else None)

    def changes(self) -> bytes:
        """From the base to the files as they stand, committed or not."""
        with cache.locked(self.git_dir / "as-it-stands"):
            shutil.copy2(self.git_dir / "index", self.git_dir / "standing")
            self.git("add", "--all", index="standing", as_user=True)
            tree = self.git("write-tree", index="standing")
        return self.diff(self.footing()[0], tree)

    def start(self, series: Series, below: Tree, source: str, ref: str, progress: Progress) -> None:
        """Check out the series as patches/ has it, on the tree that it is applied to."""
        if self.exists() and (work := self.unexported()):
            raise BadInput(f"{self.path} has {work}. Export that first: {PROGRAM} export")
        if not self.exists() and any(self.path.glob("*")):
            raise BadInput(f"{self.path} is in the way")
        patches = commits.patches(below.repo, series, below.base)
        with below.repo.locked(progress):  # Find a conflict before anything is made.
            trial = commits.root(below.repo, below.id, "trial")
            list(commits.chain(below.repo, trial, patches, onto=below.origin))

        fresh = self if self.exists() else Worktree(self.path.with_name(f".{self.path.name}"))
        if fresh is not self:
            shutil.rmtree(fresh.path, ignore_errors=True)
            fresh.path.mkdir(parents=True)
            (self.path.parent / ".gitignore").write_text("*\n")
            fresh.git("init", "--quiet")
        root = fresh._bring(below, progress)
        *_, tip = commits.chain(fresh, root, patches, onto=below.origin)
        fresh.git("checkout", "--quiet", "-B", BRANCH, tip, env=commits.COMMITTER)
        fresh.point_at(root)

        folder = "" if series.folder(below.base) == series.path else below.base
        footing = Footing(below.base, source, ref, folder, digest(series, folder))
        fresh.save(root, footing, exported=tip, open=True)
        fresh.path.rename(self.path)

    def rebase(self, below: Tree, footing: Footing, progress: Progress) -> None:
        """Move the branch. A conflict raises CheckFailed, and is left for git's own commands."""
        if work := self.unfinished():
            raise BadInput(f"{self.path} has {work}. See `git status` there.")
        old, root = self.footing()[0], self._bring(below, progress)
        self.save(root, footing, exported=self.state().exported, open=True)
        progress.say(f"rebasing onto {below.origin}")
        try:
            self.git("rebase", "--quiet", "--onto", root, old, env=commits.COMMITTER)
        except CommandFailed:
            if not (conflicts := self.git("diff", "--name-only", "--diff-filter=U").split("\n"))[0]:
                raise
            subject = self.git("log", "-1", "--format=%s", "REBASE_HEAD")
            raise CheckFailed(
                f'"{subject}" conflicts in {", ".join(conflicts)}\n'
                f"In {self.path}: mend that, `git add` and `git rebase --continue`, "
                f"or else `git rebase --abort`.\nThen, here: {PROGRAM} export"
            ) from None

    def point_at(self, root: str) -> None:
        """Let a plain `git rebase -i` and `git status` know where the series begins."""
        self.git("update-ref", f"refs/heads/{BASE_BRANCH}", root, env=commits.COMMITTER)
        self.git("branch", "--quiet", f"--set-upstream-to={BASE_BRANCH}", BRANCH)

    def _bring(self, below: Tree, progress: Progress) -> str:
        """Copy a tree from the cache, and make it a root commit."""
        progress.say(f"copying {below.origin}")
        borrow = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{below.repo.git_dir / "objects"}"'}
        have = self.state().footings if self.exists() else {}
        wanted = "".join(f"{line}\n" for line in (below.id, *(f"^{r}^{{tree}}" for r in have)))
        packs = self.git_dir / "objects/pack/pack"
        self.git("pack-objects", "--revs", "--window=0", packs, stdin=wanted.encode(), env=borrow)
        stack = "".join(f", with {name}" for name in below.series)
        return commits.root(self, self._unignored(below.id), f"{below.origin}{stack}")

    def _unignored(self, tree: str) -> str:
        """Debian's source ignores its whole top level, so git would never see a new file."""
        rules, removed = re.subn(r"(?m)^/\*\n", "", self.read(tree, ".gitignore"))
        return self.with_file(tree, ".gitignore", rules) if removed else tree


def find(trees: Path) -> list[Worktree]:
    return [tree for tree in map(Worktree, sorted(trees.glob("[!.]*"))) if tree.exists()]


def in_use(trees: Path) -> dict[str, Worktree]:
    """Those that stand in for their series: not yet exported, or changed since."""
    return {tree.path.name: tree for tree in find(trees) if tree.state().open or tree.unexported()}
